"""Rows of metrics as TensorBoard events."""

import socket
import struct
import time
from collections.abc import Iterable
from typing import Any

from tensorboardX.proto import event_pb2
from tensorboardX.record_writer import masked_crc32c

from .files import writing
from .folder import RunFolder
from .metrics import read_rows
from .record import Record, Row

_EVENTS: Any = event_pb2


class EventsWriter:
    """tensorboardX's own writers each take a thread and a pipe, and a sweep may have hundreds."""

    def __init__(self, folder: RunFolder, record: Record) -> None:
        """If the run has had no events so far, they begin with its earlier rows."""
        self._folder, is_first = folder, not folder.tensorboard.exists()
        folder.tensorboard.mkdir(exist_ok=True)
        name = f"events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{record.updates}"
        self._file = (folder.tensorboard / name).open("ab")
        self.close = self._file.close
        # TensorBoard discards the events of earlier files from this step on.
        first_step = 0 if is_first else record.steps + (not record.awaiting_evaluation)
        self._file.write(_event(file_version="brain.Event:2"))
        self._file.write(_event(step=first_step, session_log={"status": _EVENTS.SessionLog.START}))
        if is_first:
            self.write(read_rows(folder.metrics))

    def write(self, rows: Iterable[Row]) -> None:
        with writing(self._folder.tensorboard):
            self._file.writelines(map(_scalars, rows))
            self._file.flush()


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
