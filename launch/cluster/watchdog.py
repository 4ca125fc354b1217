"""Ending a rank when its job has failed. Pulses and the verdict go through JAX's coordinator."""

import contextlib
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import jax

from ...envs import ERROR_PREFIX, InputError, RunError, describe
from .fault_detection import PERIOD_SECONDS, Judge, Pulse, Verdict, longest_silence

_PULSES, _VERDICT = "shoal/pulses/", "shoal/verdict"
# JAX aborts every rank as soon as the coordinator has gone, so rank 0 leaves last.
_LINGER_SECONDS = 4 * PERIOD_SECONDS


class Watchdog:
    """Rank 0 judges. A thread that waits in an all-reduce cannot be woken, so a verdict exits."""

    def __init__(self, client: Any, rank: int, size: int, timeout: float) -> None:
        self._client, self._rank, self._timeout = client, rank, timeout
        self._judge = Judge(size, timeout) if rank == 0 else None
        self._trouble, self._unanswered, self._closed = ("", 0), 0.0, threading.Event()
        self.position = 0
        self.last_words: Callable[[str], None] = lambda _: None
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._talk, self._wait)]
        for thread in self._threads:
            thread.start()

    def fail(self, error: Exception) -> NoReturn:
        """Report this rank's error, and wait for the verdict."""
        if isinstance(error, InputError | RunError):
            self._trouble = str(error), 2 if isinstance(error, InputError) else 1
        else:
            self._trouble = describe(error), 0
        while True:
            time.sleep(PERIOD_SECONDS)

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _talk(self) -> None:
        for tick in itertools.count():
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # Mostly: no verdict yet.
                self._say(f"{_PULSES}{self._rank}", Pulse(tick, self.position, *self._trouble))
                self._unanswered = 0
                if self._judge and (verdict := self._judge.hear(self._pulses())):
                    self._say(_VERDICT, verdict)
                self._end(Verdict(*json.loads(self._client.key_value_try_get(_VERDICT))))
            if self._closed.wait(PERIOD_SECONDS):
                return

    def _wait(self) -> None:
        """A call to a coordinator that has frozen never returns, so another thread times it."""
        limit = longest_silence(self._timeout)
        while not self._closed.wait(PERIOD_SECONDS):
            self._unanswered += PERIOD_SECONDS
            if self._rank and self._unanswered > limit + PERIOD_SECONDS:
                self._end(Verdict(f"rank 0 froze or is out of reach: no answer for {limit:g} s"))

    def _say(self, key: str, value: Any) -> None:
        self._client.key_value_set(key, json.dumps(value), allow_overwrite=True)

    def _pulses(self) -> dict[int, Pulse]:
        entries = self._client.key_value_dir_get(_PULSES)
        return {int(key.rpartition("/")[2]): Pulse(*json.loads(text)) for key, text in entries}

    def _end(self, verdict: Verdict) -> NoReturn:
        with contextlib.suppress(OSError):
            self.last_words(verdict.cause)
        exit_with(verdict, after=0 if self._rank else _LINGER_SECONDS)


def exit_with(verdict: Verdict, after: float = 0) -> NoReturn:
    with contextlib.suppress(OSError):
        print(f"{ERROR_PREFIX}{verdict.cause}", file=sys.stderr, flush=True)
    time.sleep(after)
    os._exit(verdict.status)
