"""What a launch writes to its run folder as it trains."""

import traceback
from typing import Any

from . import checkpoints
from .curve import draw_curve
from .files import write_atomically, write_json
from .metrics import MetricsLog, Row
from .run_folder import RunFolder
from .snapshot import Snapshot


class Journal:
    """Opens with a checkpoint of `first`. Without a folder, as past rank 0, it writes nothing."""

    def __init__(self, folder: RunFolder | None, first: Snapshot) -> None:
        self._folder, self._log = folder, None
        if folder:
            checkpoints.save(folder.checkpoints, first)
            self._log = MetricsLog(folder, first.record)

    def write(self, row: Row) -> None:
        if self._log:
            self._log.write(row)

    def save(self, snapshot: Snapshot) -> None:
        if self._folder and self._log:
            self._log.sync()
            checkpoints.save(self._folder.checkpoints, snapshot)

    def conclude(
        self, summary: dict[str, Any], title: str, window: int, failure: Exception | None
    ) -> None:
        if self._folder:
            draw_curve(self._folder, title, window)
            write_json(self._folder.summary, summary)
            if failure:
                write_atomically(self._folder.error, "".join(traceback.format_exception(failure)))

    def close(self) -> None:
        if self._log:
            self._log.close()
