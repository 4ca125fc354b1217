"""The rows of metrics.jsonl: writing them, and reading them even while they are written."""

import contextlib
import itertools
import json
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..callbacks import STOP
from .files import writing
from .folder import RunFolder
from .record import Record, Row

Callback = Callable[[Row], object]
PHASE_PREFIX = "seconds/"
_TAIL_BYTES = 16_384
_encode = json.JSONEncoder(allow_nan=False).encode


class MetricsWriter:
    """Appends rows after `record`. Rows from beyond it, which a kill left, are dropped."""

    def __init__(self, folder: RunFolder, record: Record) -> None:
        self._folder, again = folder, record.awaiting_evaluation
        # A row that awaits its evaluation will be written again, with that.
        last = again["update"] - 1 if again else record.updates
        if folder.metrics.exists() and folder.metrics.stat().st_size:
            os.truncate(folder.metrics, _end_of_update(folder.metrics, last))
        self._file = folder.metrics.open("ab")
        self.close = self._file.close

    def write(self, rows: Iterable[Row]) -> None:
        with writing(self._folder.metrics):
            self._file.write("".join(f"{_encode(row)}\n" for row in rows).encode())
            self._file.flush()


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
        for row in _whole_rows(self._new_lines()):
            if row["update"] > self._update:
                self._update = row["update"]
                if self._callback(row) is STOP and not self._folder.summary.exists():
                    self._folder.finish_request.touch()

    def _new_lines(self) -> Iterator[bytes]:
        with contextlib.suppress(OSError), self._folder.metrics.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # A restart has cut it short.
                self._offset, self._last_line = file.seek(0), b""
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                self._offset, self._last_line = self._offset + len(line), line
                yield line


def _end_of_update(path: Path, update: int) -> int:
    """The offset after the last row that is not beyond it. The file is read from its end."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n") + 1
        while end:
            start = data.rfind(b"\n", 0, end - 1) + 1
            if any(row["update"] <= update for row in _whole_rows([data[start:end]])):
                break
            end = start
        return end


def _whole_rows(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        with contextlib.suppress(ValueError):
            if isinstance(row := json.loads(line), dict) and "update" in row:
                yield row
