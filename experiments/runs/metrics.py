"""Reading the rows of metrics.jsonl, also while another process writes them."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..callbacks import STOP
from .folder import RunFolder
from .record import Row

Callback = Callable[[Row], object]
PHASE_PREFIX = "seconds/"
_TAIL_BYTES = 16_384


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a metrics file, without any line that a crash cut short."""
    if path.exists():
        with path.open("rb") as file:
            yield from _whole_rows(file)


def last_row(path: Path) -> Row | None:
    """The newest row of a file that another process is writing."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return next(_whole_rows(reversed(file.readlines())), None)
    return None


class Follower:
    """Passes on the rows that another process adds to a run from now on, each update's once."""

    def __init__(self, folder: RunFolder, callback: Callback) -> None:
        self._folder, self._callback = folder, callback
        self._update = (last_row(folder.metrics) or {}).get("update", -1)
        self._offset, self._last_line = 0, b""

    def catch_up(self) -> None:
        lines = []
        with contextlib.suppress(OSError), self._folder.metrics.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # A restart has rewritten it.
                self._offset, self._last_line = file.seek(0), b""
            lines = [line for line in file if line.endswith(b"\n")]
        if lines:
            self._offset, self._last_line = self._offset + sum(map(len, lines)), lines[-1]
        for row in _whole_rows(lines):
            if row["update"] > self._update:
                self._update = row["update"]
                if self._callback(row) is STOP and not self._folder.summary.exists():
                    self._folder.finish_request.touch()


def _whole_rows(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        with contextlib.suppress(ValueError):
            if isinstance(row := json.loads(line), dict) and "update" in row:
                yield row
