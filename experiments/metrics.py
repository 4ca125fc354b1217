"""Rows of metrics, in metrics.jsonl and as TensorBoard events."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorboardX import FileWriter
from tensorboardX.proto import event_pb2, summary_pb2

from .files import write_atomically
from .run_folder import RunFolder
from .snapshot import Record

Row = dict[str, Any]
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
        self._events = FileWriter(str(folder.tensorboard), filename_suffix=f".{record.updates}")
        # TensorBoard discards earlier events from the step of a restart on.
        events: Any = event_pb2
        restart = events.Event(session_log=events.SessionLog(status=events.SessionLog.START))
        self._events.add_event(restart, record.steps + 1)

    def write(self, row: Row) -> None:
        self._file.write(_line(row))
        summary: Any = summary_pb2.Summary  # pyright: ignore[reportAttributeAccessIssue]
        values = [
            summary.Value(tag=name, simple_value=value)
            for name, value in row.items()
            if value is not None and name != "step"
        ]
        self._events.add_summary(summary(value=values), row["step"])

    def sync(self) -> None:
        """Put every row on the disk, so that no checkpoint is ahead of its metrics."""
        os.fsync(self._file.fileno())
        self._events.flush()

    def close(self) -> None:
        self._file.close()
        self._events.close()
