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
from .record import Row

_EVENTS: Any = event_pb2


class EventsWriter:
    """tensorboardX's own writers each take a thread and a pipe, and a sweep may have hundreds."""

    def __init__(self, folder: RunFolder, first_step: int, updates: int) -> None:
        """TensorBoard will discard the events of earlier files from `first_step` on."""
        self._folder = folder
        folder.tensorboard.mkdir(exist_ok=True)
        name = f"events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{updates}"
        self._file = (folder.tensorboard / name).open("ab")
        self._file.write(_event(file_version="brain.Event:2"))
        self._file.write(_event(step=first_step, session_log={"status": _EVENTS.SessionLog.START}))

    def write(self, rows: Iterable[Row]) -> None:
        with writing(self._folder.tensorboard):
            self._file.writelines(map(_scalars, rows))
            self._file.flush()

    def close(self) -> None:
        self._file.close()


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
