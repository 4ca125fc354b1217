"""Rows of metrics, in metrics.jsonl and as TensorBoard events."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2

from .files import write_atomically
from .folder import RunFolder
from .snapshot import Record

Row = dict[str, Any]
Callback = Callable[[Row], object]
_TAIL_BYTES = 16_384
_FLUSH_SECONDS = 10
_EVENTS: Any = event_pb2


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
    """Passes on the rows that another process adds to a file from now on, each update's once."""

    def __init__(self, path: Path, callback: Callback) -> None:
        self._path, self._callback = path, callback
        self._update = (last_row(path) or {}).get("update", -1)
        self._offset, self._last_line = 0, b""

    def catch_up(self) -> None:
        lines = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # A restart has rewritten it.
                self._offset, self._last_line = file.seek(0), b""
            lines = [line for line in file if line.endswith(b"\n")]
        if lines:
            self._offset, self._last_line = self._offset + sum(map(len, lines)), lines[-1]
        for row in _whole_rows(lines):
            if row["update"] > self._update:
                self._update = row["update"]
                self._callback(row)


def _whole_rows(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        with contextlib.suppress(ValueError):
            if isinstance(row := json.loads(line), dict) and "update" in row:
                yield row


def _line(row: Row) -> str:
    return json.dumps(row, allow_nan=False) + "\n"


class MetricsLog:
    """Appends rows after `record`. Rows from beyond it, which a kill left, are dropped."""

    def __init__(self, folder: RunFolder, record: Record) -> None:
        kept = (row for row in read_rows(folder.metrics) if row["update"] <= record.updates)
        write_atomically(folder.metrics, "".join(map(_line, kept)))
        self._file = folder.metrics.open("a", encoding="utf-8", buffering=1)
        folder.tensorboard.mkdir(exist_ok=True)
        # tensorboardX's own writers each take a thread and a pipe, and a sweep has hundreds.
        prefix = folder.tensorboard.absolute() / "events"
        self._events, self._flushed_at = (
            EventsWriter(str(prefix), f".{record.updates}"),
            time.monotonic(),
        )
        # TensorBoard discards earlier events from the step of a restart on.
        self._add_event(record.steps + 1, session_log={"status": _EVENTS.SessionLog.START})

    def write(self, row: Row) -> None:
        self._file.write(_line(row))
        values = [
            {"tag": name, "simple_value": value}
            for name, value in row.items()
            if value is not None and name != "step"
        ]
        self._add_event(row["step"], summary={"value": values})

    def sync(self) -> None:
        """Put every row on the disk, so that no checkpoint is ahead of its metrics."""
        os.fsync(self._file.fileno())
        self._events.flush()

    def close(self) -> None:
        self._file.close()
        self._events.close()

    def _add_event(self, step: int, **content: Any) -> None:
        self._events.write_event(_EVENTS.Event(wall_time=time.time(), step=step, **content))
        if time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self._events.flush()
            self._flushed_at = time.monotonic()
