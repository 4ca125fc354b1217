"""Finding one of a run's policies: its best, its last, or one that it has kept."""

import dataclasses
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...agents import AgentState
from ...configs import NO_PARENT, RunConfig, WhichPolicy
from ...envs import InputError
from ...launch.runner import Changes
from . import checkpoints, kept_policies
from .arrays import sha256, under
from .checkpoints import Checkpoint
from .folder import RunFolder
from .samples import Sampler


class StoredPolicy(NamedTuple):
    folder: RunFolder
    config: RunConfig
    checkpoint: Checkpoint
    which: WhichPolicy
    step: int

    @staticmethod
    def find(run: str | Path, which: WhichPolicy, digest: str = NO_PARENT) -> "StoredPolicy":
        """A run that has had no evaluation has only its last policy in place of a best one.

        With a `digest`, an older checkpoint is taken if that one has those weights.
        """
        folder = RunFolder(run)
        config = folder.read_config()
        if isinstance(which, int):
            kept = kept_policies.read(_keeper(folder, which).policies, which)
            return StoredPolicy(folder, config, kept, which, kept.record.steps)

        def policy_in(checkpoint: Checkpoint) -> StoredPolicy:
            record = checkpoint.record
            if which == "last" or record.best_step is None:
                return StoredPolicy(folder, config, checkpoint, "last", record.steps)
            return StoredPolicy(folder, config, checkpoint, "best", record.best_step)

        def wanted(checkpoint: Checkpoint) -> bool:
            return digest == NO_PARENT or policy_in(checkpoint).params_sha256() == digest

        if (checkpoint := checkpoints.load_latest(folder.checkpoints, wanted)) is None:
            raise InputError(
                f"{folder.path} has no checkpoint yet. Train it further with --resume."
            )
        found, steps = policy_in(checkpoint), checkpoint.record.steps
        if not config.eval.every and steps > found.step:
            logging.getLogger("shoal").warning(
                f"the best policy is from step {found.step:,}, and the run went on to step "
                f"{steps:,} with evaluations turned off. Its last policy may be better"
            )
        return found

    def state(self, like: AgentState, sampler: Sampler) -> AgentState:
        """That of a kept policy has only what it acts with. It must act as it did when stored."""
        like = like.for_acting() if isinstance(self.which, int) else like
        state = self.checkpoint.policy(self._field, like)
        sampler.require_same(self.checkpoint, self._field, state)
        floats, h = self.changes().floats, state.hyperparameters
        floats = {name: np.asarray(floats[name], getattr(h, name).dtype) for name in floats}
        return state._replace(hyperparameters=dataclasses.replace(h, **floats))

    def changes(self) -> Changes:
        """What the run's hooks have made of its settings by now."""
        is_kept = isinstance(self.which, int)
        latest = checkpoints.load_latest(self.folder.checkpoints) if is_kept else self.checkpoint
        return latest.record.as_changes() if latest else Changes()

    def params_sha256(self) -> str:
        arrays = self.arrays().items()
        return sha256({k.removeprefix("params."): v for k, v in arrays if k.startswith("params")})

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of the state, by their paths within it."""
        return under(f"{self._field}.", self.checkpoint.arrays)

    @property
    def _field(self) -> str:
        return "best" if self.which == "best" else "state"


def _keeper(folder: RunFolder, steps: int) -> RunFolder:
    """Under population-based training, the trial in which this one's policy was at those steps."""
    checkpoint = checkpoints.load_latest(folder.checkpoints) if steps else None
    stages = checkpoint.record.lineage["stages"] if checkpoint else []
    earlier = [stage for stage in stages if stage["step"] < steps]
    if not earlier or earlier[-1]["trial"] == stages[-1]["trial"]:
        return folder
    keeper = RunFolder(folder.path.resolve().with_name(earlier[-1]["trial"]))
    if not keeper.manifest.is_file():
        raise InputError(
            f"at {steps:,} steps, the policy of {folder.path} was in {keeper.path}, which is "
            "missing. Put the trial back in its sweep's folder, or choose a later policy."
        )
    return keeper
