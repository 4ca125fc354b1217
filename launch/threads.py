"""Threads that each keep to their own work, and that a stop need not wait for."""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from .rollout import Stopped

T = TypeVar("T")
GRACE_SECONDS = 5.0


class ShardThreads:
    """One thread for each shard, as simulators often work only on the thread that made them.

    They are daemons, unlike an executor's, so that one stuck in a step cannot hold up the exit.
    """

    def __init__(self, count: int) -> None:
        self._inboxes = [queue.SimpleQueue() for _ in range(count)]
        for inbox in self._inboxes:
            threading.Thread(target=_serve, args=[inbox], name="shoal-actor", daemon=True).start()

    def run(
        self, work: Callable[[int, Callable[[], bool]], T], stop: Callable[[], bool]
    ) -> list[T]:
        """Call `work(shard, stop)` on every thread. One's failure is the others' stop."""
        futures = [Future() for _ in self._inboxes]
        failed = threading.Event()

        def stopping() -> bool:
            return stop() or failed.is_set()

        def attempt(shard: int) -> None:
            try:
                futures[shard].set_result(work(shard, stopping))
            except BaseException as error:
                futures[shard].set_exception(error)
                failed.set()

        for shard, inbox in enumerate(self._inboxes):
            inbox.put(functools.partial(attempt, shard))
        last_calm = time.monotonic()
        while wait(futures, timeout=0.1).not_done:
            if not stopping():
                last_calm = time.monotonic()
            elif time.monotonic() - last_calm > GRACE_SECONDS:
                break
        errors = [future.exception() if future.done() else Stopped() for future in futures]
        # A failure is reported ahead of the stops that it caused.
        for error in sorted(filter(None, errors), key=lambda error: isinstance(error, Stopped)):
            raise error
        return [future.result() for future in futures]

    def close(self, finish: Callable[[int], None]) -> None:
        """End each thread with `finish(shard)`, or give up on it after the grace period."""
        with contextlib.suppress(Stopped):
            self.run(lambda shard, _: finish(shard), lambda: True)
        for inbox in self._inboxes:
            inbox.put(None)


def _serve(inbox: queue.SimpleQueue) -> None:
    while work := inbox.get():
        work()
        del work  # It holds a trajectory.
