"""Noticing that a call to an environment has not returned."""

import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import RunError

T = TypeVar("T")
POLL_SECONDS = 0.1
_WARNING_SECONDS = 30.0
# A longer gap between two polls means that the process was suspended, which is no hang.
_LONGEST_GAP = 1.0
_log = logging.getLogger("shoal")


class EnvHung(RunError):
    """A call to an environment has taken longer than `env.timeout`."""


@dataclass
class _Call:
    name: str
    last_poll: float | None = None
    seconds: float = 0.0


class HangDetector:
    """A thread that is stuck cannot report it. So it marks its calls, and another one polls."""

    def __init__(self, env_name: str = "", timeout: float = 0.0) -> None:
        self._env_name, self._timeout = env_name, timeout
        self._calls: dict[int, _Call] = {}

    def call(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`, marked as under way on this thread until it returns."""
        thread = threading.get_ident()
        self._calls[thread] = _Call(name)
        try:
            return function(*arguments)
        finally:
            self._calls.pop(thread, None)

    def poll(self) -> None:
        """Raise `EnvHung` if a call has outlasted the timeout, and warn before that."""
        now = time.monotonic()
        for thread, call in list(self._calls.items()):
            before = call.seconds
            call.seconds += min(now - (call.last_poll or now), _LONGEST_GAP)
            call.last_poll = now
            if 0 < self._timeout < call.seconds:
                self._calls.pop(thread, None)
                raise self._hung(call, thread)
            if before < _WARNING_SECONDS <= call.seconds and self._timeout:
                _log.warning(
                    "%s of %s has not returned for %g s; it will be given up after env.timeout, "
                    "which is %g s",
                    *(call.name, self._env_name, _WARNING_SECONDS, self._timeout),
                )

    def run_and_poll(self, function: Callable[[], T]) -> T:
        """Run a function that makes marked calls on a thread of its own, and wait for it."""
        result: Future[T] = Future()

        def attempt() -> None:
            try:
                result.set_result(function())
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        while wait([result], POLL_SECONDS).not_done:
            self.poll()
        return result.result()

    def _hung(self, call: _Call, thread: int) -> EnvHung:
        error = EnvHung(
            f"the environment {self._env_name} hung: {call.name} did not return within "
            f"{self._timeout:g} s. If it can take that long, raise --env.timeout"
        )
        if frame := sys._current_frames().get(thread):
            error.add_note("It was here:\n" + "".join(traceback.format_stack(frame)).rstrip())
        return error
