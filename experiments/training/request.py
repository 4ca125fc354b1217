"""What `train` was asked for: a new run or a saved one, with which config and in which folder."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...configs import RunConfig, amend, given_settings, to_settings, with_history
from ...envs import InputError
from ..runs import checkpoints
from ..runs.checkpoints import Checkpoint
from ..runs.folder import RunFolder
from ..runs.record import Record
from .parent import own_start, parent_folder, parent_settings, resolve_run
from .stop_rules import already_finished_early


class Request(NamedTuple):
    """`train`'s arguments of the same names."""

    settings: dict[str, Any]
    out: str | Path | None = None
    config: str | Path | None = None
    preset: str | None = None
    resume: str | Path | None = None

    def given(self) -> dict[str, Any]:
        """The settings that are known before the environment is imported."""
        if self.resume is not None:
            return to_settings(self.resolve())
        start = own_start(self.settings, self.config)
        folder = parent_folder({**self.settings, **start}, self.config)
        parent = parent_settings(folder) if folder else {}
        return parent | given_settings(self.settings, self.config, parent.get("agent.name"))

    def resolve(self) -> RunConfig:
        if self.resume is None:
            return resolve_run(self.settings, self.config, self.preset)
        folder = RunFolder(self.resume)
        out = folder if self.out is None else RunFolder(self.out)
        elsewhere = out.path.resolve() != folder.path.resolve()
        if elsewhere or self.config is not None or self.preset is not None:
            raise InputError(
                "--resume goes on in the run's own folder with its own config. "
                "Leave out --out, --config and --preset."
            )
        saved = folder.read_config()
        config = amend(saved, self.settings)
        checkpoint = last_checkpoint(folder) if config.steps != saved.steps else None
        return with_history(config, saved, checkpoint.record.steps if checkpoint else 0)

    def folder(self, config: RunConfig) -> RunFolder:
        named = self.out if self.resume is None else self.resume
        return RunFolder.default(config) if named is None else RunFolder(named)


def resumed_from(folder: RunFolder, config: RunConfig) -> Checkpoint | None:
    """The checkpoint from which a saved run goes on under `config`, if it has got to one."""
    checkpoint = last_checkpoint(folder)
    done = checkpoint.record.steps if checkpoint else 0
    if config.steps != folder.read_config().steps and config.steps <= done:
        raise InputError(
            f"the run has already taken {done:,} steps, and --steps is the total. Give more."
        )
    return checkpoint


def last_checkpoint(
    folder: RunFolder, wanted: Callable[[Record], bool] = lambda _: True
) -> Checkpoint | None:
    """The newest that is whole and `wanted`, or None if the run has yet to begin."""
    checkpoint = checkpoints.load_latest(folder.checkpoints, lambda found: wanted(found.record))
    if checkpoint is None and folder.metrics.exists():
        raise InputError(
            f"{folder.checkpoints} holds no checkpoint. Restore it, or repeat the run "
            f"elsewhere with --config={folder.config}."
        )
    return checkpoint


def summary_if_finished(
    folder: RunFolder, config: RunConfig, checkpoint: Checkpoint | None
) -> dict[str, Any] | None:
    record = checkpoint and checkpoint.record
    if record and (config.steps <= record.steps or already_finished_early(record, config)):
        with contextlib.suppress(OSError, ValueError, KeyError):
            if (summary := json.loads(folder.summary.read_bytes()))["status"] == "finished":
                return summary
    return None
