"""What a launch writes to its run folder as it trains."""

import traceback
from typing import Any

from ..envs import RunError
from ..envs.errors import describe
from . import ledger
from .experiment import Experiment
from .runs import checkpoints
from .runs.curve import draw_curve
from .runs.files import write_atomically, write_json
from .runs.folder import RunFolder
from .runs.metrics import Callback, MetricsLog, Row
from .runs.snapshot import Snapshot


class Journal:
    """Opens with a checkpoint of `first`. Without a folder, as past rank 0, it writes nothing."""

    def __init__(self, folder: RunFolder | None, first: Snapshot, callback: Callback) -> None:
        self._folder, self._log, self._callback = folder, None, callback
        if folder:
            checkpoints.save(folder.checkpoints, first)
            self._log = MetricsLog(folder, first.record)

    def write(self, row: Row) -> None:
        if self._log:
            self._log.write(row)
            self._callback(dict(row))

    def save(self, snapshot: Snapshot) -> None:
        if self._folder and self._log:
            self._log.sync()
            checkpoints.save(self._folder.checkpoints, snapshot)

    def conclude(
        self, experiment: Experiment, snapshot: Snapshot, failure: Exception | None
    ) -> dict[str, Any]:
        """Write the summary of a snapshot that has been saved. Return it, or raise the failure."""
        config, folder = experiment.config, self._folder
        summary = ledger.summary_of(snapshot, config.steps, failed=failure is not None)
        if folder:
            title = f"{config.agent_name} on {config.env.name}, seed {config.seed}"
            draw_curve(folder, title, experiment.window)
            write_json(folder.summary, summary)
        if folder and failure:
            write_atomically(folder.error, "".join(traceback.format_exception(failure)))
            cause = failure if isinstance(failure, RunError) else describe(failure)
            raise RunError(
                f"{cause}. The run stopped, and its last good state, at step "
                f"{snapshot.record.steps:,}, is saved in {folder.path}; see error.txt there."
            ) from failure
        return summary

    def close(self) -> None:
        if self._log:
            self._log.close()
