"""A run's workers: starting them, hearing from them, and replacing those that die or hang."""

import logging
import queue
import time
from collections.abc import Callable, Sequence

from ...envs import InputError, RunError
from ..machine.children import describe_status
from .processes import GRACE_SECONDS, Message, WorkerProcess

Spawn = Callable[[int, int, Callable[[Message], None]], WorkerProcess]
"""(the worker's number, how many were started before it, where its messages go) -> process"""
# A longer gap between two checks means that the run was suspended, which is no hang.
_LONGEST_GAP = 1.0
_log = logging.getLogger("shoal")


class WorkerPool:
    """Workers compile, then wait for `release`. After that, `restarts` of them may be replaced."""

    def __init__(self, count: int, restarts: int, spawn: Spawn) -> None:
        self._count, self._restarts, self._spawn = count, restarts, spawn
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._processes: dict[int, WorkerProcess] = {}
        self._errors: dict[int, Message] = {}
        self._ready, self._released, self.replaced = 0, False, 0
        self._running: set[int] = set()
        self._silences: dict[int, tuple[int, float]] = {}
        self._checked_at = time.monotonic()

    @property
    def ready(self) -> bool:
        return self._ready >= self._count

    @property
    def working(self) -> bool:
        return bool(self._processes)

    def check_heartbeats(self, heartbeats: Sequence[int], timeout: float) -> None:
        """Kill the workers whose counts have stood still for `timeout` seconds of these calls."""
        now = time.monotonic()
        gap, self._checked_at = min(now - self._checked_at, _LONGEST_GAP), now
        for number in self._running & self._processes.keys():
            count, seconds = self._silences.get(number, (None, 0.0))
            seconds = seconds + gap if count == heartbeats[number] else 0.0
            self._silences[number] = heartbeats[number], seconds
            if seconds > timeout:
                cause = f"it hung, and did nothing for {timeout:g} s"
                self._errors.setdefault(number, {"error": cause, "traceback": "it was killed"})
                self._running.remove(number)
                self._processes[number].kill()

    def start(self) -> None:
        for number in range(self._count):
            self._start(number, number)

    def release(self) -> None:
        if not self._released:
            self._released = True
            for process in self._processes.values():
                process.send({"go": True})

    def listen(self, seconds: float, finished: Callable[[], bool] = lambda: False) -> list[Message]:
        """The reports of the next `seconds`. Once the run has `finished()`, a worker may end."""
        reports, deadline = [], time.monotonic() + seconds
        while self.working:
            try:
                number, message = self._inbox.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                break
            if "ready" in message:
                self._ready += 1
                self._running.add(number)
            elif "error" in message:
                self._errors[number] = message
            elif "ended" in message:
                self._processes.pop(number).end()
                self._running.discard(number)
                self._silences.pop(number, None)
                if not finished():
                    self._replace(number, message["ended"])
            else:
                reports.append(message)
        return reports

    def close(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        for process in self._processes.values():
            process.ask_to_exit()
        while self._processes:
            self._processes.popitem()[1].end(deadline)

    def _start(self, number: int, launch_index: int) -> None:
        self._processes[number] = self._spawn(
            number, launch_index, lambda message: self._inbox.put((number, message))
        )

    def _replace(self, number: int, status: int) -> None:
        error = self._errors.pop(number, {})
        cause = error.get("error") or f"it ended with {describe_status(status)}"
        if self._released and self.replaced < self._restarts:
            self.replaced += 1
            note = "worker %d died (%s); replacing it, for time %d of at most %d"
            _log.warning(note, number, cause, self.replaced, self._restarts)
            self._start(number, self._count + self.replaced)
            self._processes[number].send({"go": True})
            return
        failure = (
            RunError(
                f"worker {number} died with all {self._restarts} of hogwild.restarts used: {cause}"
            )
            if self._released
            else InputError(f"worker {number} could not start: {cause}")
        )
        if error:
            failure.add_note(f"In the worker: {error['traceback']}")
        raise failure
