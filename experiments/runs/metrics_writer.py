"""Writing rows of metrics to metrics.jsonl."""

import json
from collections.abc import Sequence

from .files import write_atomically, writing
from .folder import RunFolder
from .metrics import read_rows
from .record import Record, Row

_encode = json.JSONEncoder(allow_nan=False).encode


class MetricsWriter:
    """Appends rows after `record`. Rows from beyond it, which a kill left, are dropped."""

    def __init__(self, folder: RunFolder, record: Record) -> None:
        self._folder, again = folder, record.awaiting_evaluation
        if folder.metrics.exists():
            kept = [row for row in read_rows(folder.metrics) if row["update"] <= record.updates]
            if again and kept and kept[-1]["step"] == again["step"]:  # It will get its evaluation.
                kept.pop()
            write_atomically(folder.metrics, _lines(kept))
        self._file = folder.metrics.open("ab")

    def write(self, rows: Sequence[Row]) -> None:
        with writing(self._folder.metrics):
            self._file.write(_lines(rows))
            self._file.flush()

    def close(self) -> None:
        self._file.close()


def _lines(rows: Sequence[Row]) -> bytes:
    return "".join(f"{_encode(row)}\n" for row in rows).encode()
