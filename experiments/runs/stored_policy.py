"""Finding one of a run's policies: its best, its last, or one that it has kept."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...agents import AgentState
from ...configs import RunConfig, WhichPolicy
from ...envs import InputError
from . import checkpoints, kept_policies
from .checkpoints import Checkpoint
from .folder import RunFolder


class StoredPolicy(NamedTuple):
    folder: RunFolder
    config: RunConfig
    checkpoint: Checkpoint
    which: WhichPolicy
    step: int

    @staticmethod
    def find(run: str | Path, which: WhichPolicy) -> "StoredPolicy":
        """A run that has had no evaluation has only its last policy in place of a best one."""
        folder = RunFolder(run)
        config = folder.read_config()
        if isinstance(which, int):
            kept = kept_policies.read(folder.policies, which)
            return StoredPolicy(folder, config, kept, which, kept.record.steps)
        if (checkpoint := checkpoints.load_latest(folder.checkpoints)) is None:
            raise InputError(
                f"{folder.path} has no checkpoint yet. Train it further with --resume."
            )
        record = checkpoint.record
        if which == "last" or record.best_step is None:
            return StoredPolicy(folder, config, checkpoint, "last", record.steps)
        if not config.eval.every and record.steps > record.best_step:
            logging.getLogger("shoal").warning(
                f"the best policy is from step {record.best_step:,}, and the run went on to step "
                f"{record.steps:,} with evaluations turned off. Its last policy may be better"
            )
        return StoredPolicy(folder, config, checkpoint, "best", record.best_step)

    def state(self, like: AgentState) -> AgentState:
        """That of a kept policy has only what it acts with."""
        like = like.for_acting() if isinstance(self.which, int) else like
        return self.checkpoint.restore(self._field, like)

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of the state, by their paths within it."""
        prefix, arrays = f"{self._field}.", self.checkpoint.arrays
        return {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }

    @property
    def _field(self) -> str:
        return "best" if self.which == "best" else "state"
