"""Turning signals, and exceptions in a user's callback, into a request to save and stop."""

import signal
import threading
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..runs.metrics import Callback
    from ..runs.record import Row

# `timeout` and Slurm signal a process and then its group, which is not a second Ctrl-C.
_ECHO_SECONDS = 1.0


class StopRequest:
    """While entered, calling it says whether Ctrl-C, SIGTERM or SIGHUP has come.

    A second Ctrl-C raises. With `pass_on`, the signal is raised again on leaving, for whatever
    handled it before. An exception in the `callback` is a request too, and is raised on leaving,
    once all is saved.
    """

    def __init__(self, pass_on: bool, callback: "Callback | None" = None) -> None:
        self._pass_on, self._callback = pass_on, callback
        self.signal: signal.Signals | None = None
        self._error: BaseException | None = None
        self._first_at = 0.0
        self._previous: dict[signal.Signals, Any] = {}

    def __call__(self) -> bool:
        return self.signal is not None or self._error is not None

    def callback(self, row: "Row") -> object:
        if self._callback and not self._error:
            try:
                return self._callback(row)
            except (Exception, SystemExit) as error:
                self._error = error
        return None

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
        try:
            if self._error:
                raise self._error
        finally:
            if self._pass_on and self.signal:
                signal.raise_signal(self.signal)

    def _handle(self, number: int, frame: object) -> None:
        if self.signal is None:
            self.signal, self._first_at = signal.Signals(number), time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._first_at > _ECHO_SECONDS:
            raise KeyboardInterrupt
