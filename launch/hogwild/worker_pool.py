"""A run's workers: starting them, hearing from them, and replacing those that die or hang."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence

from ...envs import InputError, RunError
from ..machine.children import describe_status
from .processes import GRACE_SECONDS, Message, WorkerProcess

Spawn = Callable[[int, int], WorkerProcess]
"""(the worker's number, how many were started before it) -> process"""
# A longer gap between two checks means that the run was suspended, which is no hang.
_LONGEST_GAP = 1.0
_log = logging.getLogger("shoal")


class WorkerPool:
    """Workers compile, then wait for `release`. After that, `restarts` of them may be replaced."""

    def __init__(self, count: int, restarts: int, spawn: Spawn) -> None:
        self._count, self._restarts, self._spawn = count, restarts, spawn
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._processes: dict[int, WorkerProcess] = {}
        self._released, self.replaced, self._checked_at = False, 0, time.monotonic()

    @property
    def ready(self) -> bool:
        return all(process.ready for process in self._processes.values())

    def check_heartbeats(self, heartbeats: Sequence[int], timeout: float) -> None:
        """Kill the workers whose counts have stood still for `timeout` seconds of these calls."""
        now = time.monotonic()
        gap, self._checked_at = min(now - self._checked_at, _LONGEST_GAP), now
        for number, process in self._processes.items():
            if not process.ready:
                continue
            stands_still = process.heartbeat == heartbeats[number]
            process.silent_seconds = process.silent_seconds + gap if stands_still else 0.0
            process.heartbeat = heartbeats[number]
            if process.silent_seconds > timeout:
                cause = f"it hung, and did nothing for {timeout:g} s"
                process.error = process.error or {"error": cause, "traceback": "it was killed"}
                process.kill()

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
        while self._processes:
            try:
                number, message = self._inbox.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                break
            if "ready" in message:
                self._processes[number].ready = True
            elif "error" in message:
                self._processes[number].error = message
            elif "ended" in message:
                process = self._processes.pop(number)
                process.end()
                if not finished():
                    self._replace(number, message["ended"], process.error)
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
        process = self._processes[number] = self._spawn(number, launch_index)
        arguments = self._inbox, number
        threading.Thread(target=process.forward_messages, args=arguments, daemon=True).start()

    def _replace(self, number: int, status: int, error: Message) -> None:
        cause = error.get("error") or f"it ended with {describe_status(status)}"
        if not self._released:
            failure = InputError(f"worker {number} could not start: {cause}")
        elif self.replaced < self._restarts:
            self.replaced += 1
            note = "worker %d died (%s); replacing it, for time %d of at most %d"
            _log.warning(note, number, cause, self.replaced, self._restarts)
            self._start(number, self._count + self.replaced)
            self._processes[number].send({"go": True})
            return
        else:
            used = f"all {self._restarts} of hogwild.restarts used"
            failure = RunError(f"worker {number} died with {used}: {cause}")
        if error:
            failure.add_note(f"In the worker: {error['traceback']}")
        raise failure
