"""Writing rows of metrics, to metrics.jsonl and as TensorBoard events."""

import contextlib
import json
import os
import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

from tensorboardX.proto import event_pb2
from tensorboardX.record_writer import masked_crc32c

from .files import write_atomically, writing
from .folder import RunFolder
from .metrics import read_rows
from .record import Record, Row

_EVENTS: Any = event_pb2
_encode = json.JSONEncoder(allow_nan=False).encode


class MetricsWriter:
    """Appends rows after `record`. Rows from beyond it, which a kill left, are dropped."""

    def __init__(self, folder: RunFolder, record: Record) -> None:
        self._folder, again = folder, record.awaiting_evaluation
        kept = [row for row in read_rows(folder.metrics) if row["update"] <= record.updates]
        if again and kept and kept[-1]["step"] == again["step"]:  # It will get its evaluation.
            kept.pop()
        write_atomically(folder.metrics, _lines(kept))
        folder.tensorboard.mkdir(exist_ok=True)
        # tensorboardX's own writers each take a thread and a pipe, and a sweep has hundreds.
        name = f"events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{record.updates}"
        self._rows = folder.metrics.open("ab")
        self._events = (folder.tensorboard / name).open("ab")
        # TensorBoard discards earlier events from the step of a restart on.
        restart = {"status": _EVENTS.SessionLog.START}
        self._events.write(_event(file_version="brain.Event:2"))
        self._events.write(_event(step=record.steps + (not again), session_log=restart))

    def write(self, rows: Sequence[Row]) -> None:
        with writing(self._folder.metrics):
            self._rows.write(_lines(rows))
            self._rows.flush()
        with writing(self._folder.tensorboard):
            self._events.writelines(map(_scalars, rows))
            self._events.flush()

    def sync(self) -> None:
        """Put every row on the disk, so that no checkpoint is ahead of its metrics."""
        with writing(self._folder.metrics):
            os.fsync(self._rows.fileno())

    def close(self) -> None:
        for file in (self._rows, self._events):
            with contextlib.suppress(OSError):  # `write` has reported it.
                file.close()


def _lines(rows: Sequence[Row]) -> bytes:
    return "".join(f"{_encode(row)}\n" for row in rows).encode()


def _scalars(row: Row) -> bytes:
    values = [
        {"tag": name, "simple_value": value}
        for name, value in row.items()
        if value is not None and name != "step"
    ]
    return _event(step=row["step"], summary={"value": values})


def _event(**fields: Any) -> bytes:
    """An event as a TFRecord: its length and its bytes, each followed by a checksum."""
    data = _EVENTS.Event(wall_time=time.time(), **fields).SerializeToString()
    parts = (struct.pack("<Q", len(data)), data)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
