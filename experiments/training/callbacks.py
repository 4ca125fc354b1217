"""Calling a user's function with each row, without losing work when it raises."""

from ...launch.rollouts.records import Stop
from ..runs.metrics import Callback, Row


class Guard:
    """Turns the callback's exception into a stop, and raises it on leaving, once all is saved."""

    def __init__(self, callback: Callback | None, stop: Stop) -> None:
        self._callback, self._stop = callback, stop
        self._error: Exception | None = None

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error

    def call(self, row: Row) -> None:
        if self._callback and not self._error:
            try:
                self._callback(row)
            except Exception as error:
                self._error = error

    def stop(self) -> bool:
        return self._error is not None or self._stop()
