"""Charging wall time to named phases."""

import collections
import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import jax
from jax.profiler import TraceAnnotation

Profile = dict[str, float]
"""Seconds, by phase."""
OUTSIDE_TRAINING = ("setup", "compile", "evaluation", "checkpoints", "profiling")
"""The phases that do not come with every update."""


class Stopwatch:
    """One thread's time. A switch costs a fraction of a microsecond, unless JAX is tracing."""

    def __init__(self) -> None:
        self._seconds: Profile = collections.defaultdict(float)
        self._phase, self._since, self._annotation = None, 0.0, None

    def switch(self, phase: str | None) -> None:
        """End the current phase, and begin another. Time under None is charged to nothing."""
        now = time.perf_counter()
        if self._phase:
            self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now
        if self._annotation:
            self._annotation.__exit__(None, None, None)
            self._annotation = None
        if phase and TraceAnnotation.is_enabled():
            self._annotation = TraceAnnotation(phase)
            self._annotation.__enter__()

    @contextlib.contextmanager
    def phase(self, name: str | None) -> Iterator[None]:
        """Charge the time within to this phase, and then go back to the one before."""
        before = self._phase
        self.switch(name)
        try:
            yield
        finally:
            self.switch(before)

    @contextlib.contextmanager
    def paused(self) -> Iterator[Callable[[], float]]:
        """Charge the time within to nothing. Gives a function for the seconds since it began."""
        began = time.perf_counter()
        with self.phase(None):
            yield lambda: time.perf_counter() - began

    def add(self, profile: Mapping[str, float], share: float = 1.0) -> None:
        """Take in time that was measured elsewhere."""
        for phase, seconds in profile.items():
            self._seconds[phase] += share * seconds

    def drain(self) -> Profile:
        """The time so far, which is then forgotten. The current phase goes on."""
        self.switch(self._phase)
        seconds, self._seconds = self._seconds, collections.defaultdict(float)
        return dict(seconds)

    def finish(self) -> Profile:
        """End the current phase, and `drain`."""
        self.switch(None)
        return self.drain()


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A compiled function's result, and the seconds until the device had finished it."""
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start


def carve(profile: Profile, phase: str, seconds: float, out_of: Collection[str]) -> Profile:
    """Move time that was spent in the midst of some phases to another, from each in proportion."""
    within = sum(profile.get(name, 0) for name in out_of)
    if (moved := min(seconds, within)) <= 0:
        return profile
    kept = {name: profile[name] * (1 - moved / within) for name in out_of if name in profile}
    return profile | kept | {phase: profile.get(phase, 0) + moved}
