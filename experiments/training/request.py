"""What `train` was asked for: a new run or a saved one, with which config and in which folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...configs import RunConfig, amend, given_settings, to_settings, with_history
from ...envs import InputError
from ..experiment import Experiment
from ..runs.checkpoints import Checkpoint, to_resume
from ..runs.folder import RunFolder
from ..runs.replay_files import require_space
from ..runs.writer import explaining_failed_run_writes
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
        checkpoint = to_resume(folder) if config.steps != saved.steps else None
        done = checkpoint.record.steps if checkpoint else 0
        if config.steps <= done:
            raise InputError(
                f"the run has already taken {done:,} steps, and --steps is the total. Give more."
            )
        return with_history(config, saved, done)

    def folder(self, config: RunConfig) -> RunFolder:
        named = self.out if self.resume is None else self.resume
        return RunFolder.default(config) if named is None else RunFolder(named)

    @contextlib.contextmanager
    def writing_in(self, folder: RunFolder, experiment: Experiment) -> Iterator[None]:
        """Be the folder's only writer. A new run's must be unused, and have room."""
        if self.resume is None:
            require_space(folder.path, experiment.saved_replay_bytes())
        with folder.locked(), explaining_failed_run_writes(folder):
            if self.resume is None:
                folder.require_unused()
            yield


def summary_if_finished(
    folder: RunFolder, config: RunConfig, checkpoint: Checkpoint | None
) -> dict[str, Any] | None:
    record = checkpoint and checkpoint.record
    if record and (config.steps <= record.steps or already_finished_early(record, config)):
        summary = folder.outcome()
        return summary if summary["status"] == "finished" else None
    return None
