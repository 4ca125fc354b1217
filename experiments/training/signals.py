"""Turning Ctrl-C and SIGTERM into a request to stop."""

import signal
import threading
import time
from typing import Any

# `timeout` and Slurm signal a process and then its group, which is not a second Ctrl-C.
_ECHO_SECONDS = 1.0


class StopRequest:
    """While entered, calling it says whether a signal has come. A second Ctrl-C raises.

    With `pass_on`, the signal is raised again on leaving, for whatever handled it before.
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
            for number in (signal.SIGINT, signal.SIGTERM):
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
