"""Turning signals, and exceptions in a user's callback, into a request to save and stop."""

import signal
import threading
import time
from typing import TYPE_CHECKING, Any

from ...launch import Stop

if TYPE_CHECKING:
    from ..runs.metrics import Callback
    from ..runs.record import Row

# `timeout` and Slurm signal a process and then its group, which is not a second Ctrl-C.
_ECHO_SECONDS = 1.0


class StopRequest:
    """While entered, calling it says whether Ctrl-C, SIGTERM or SIGHUP has come.

    A second Ctrl-C raises. With `pass_on`, the signal is raised again on leaving, for whatever
    handled it before.
    """

    def __init__(self, pass_on: bool) -> None:
        self._pass_on = pass_on
        self.signal: signal.Signals | None = None
        self._first_at = 0.0
        self._previous: dict[signal.Signals, Any] = {}

    def __call__(self) -> bool:
        return self.signal is not None

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else 0

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under `nohup`.
                numbers.append(signal.SIGHUP)
            for number in numbers:
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._pass_on and self.signal:
            signal.raise_signal(self.signal)

    def _handle(self, number: int, frame: object) -> None:
        if self.signal is None:
            self.signal, self._first_at = signal.Signals(number), time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._first_at > _ECHO_SECONDS:
            raise KeyboardInterrupt


class CallbackGuard:
    """Turns an exception in a user's callback into a stop, and raises it once all is saved."""

    def __init__(self, callback: "Callback | None", stop: Stop) -> None:
        self._callback, self._stop = callback, stop
        self._error: BaseException | None = None

    def __enter__(self) -> "CallbackGuard":
        return self

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error

    def call(self, row: "Row") -> object:
        if self._callback and not self._error:
            try:
                return self._callback(row)
            except (Exception, SystemExit) as error:
                self._error = error
        return None

    def stop(self) -> bool:
        return self._error is not None or self._stop()
