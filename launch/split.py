"""How a program's time divides among its stages, from a short pass now and then."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from .profiling.links import all_reduce_timer
from .profiling.stopwatch import Profile
from .schedules.interface import timed

# A pass costs about three updates. Every rank must make it, so it goes by count and not by time.
_PERIOD = 200
_BRIEF_SECONDS, _BRIEF_REPEATS = 0.02, 3


class Split:
    """Pools all of a launch's passes."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._calls, self._all_reduces = mesh, 0, None
        self._seconds: Profile = collections.defaultdict(float)

    def due(self) -> bool:
        """Whether this update is one that a pass follows."""
        self._calls += 1
        return (self._calls - 1) % _PERIOD == 0

    def measure(self, names: list[str], up_to: Callable[[int], Any]) -> float:
        """`up_to(n)` runs the program with n stages, and returns its diagnostics.

        `names` begin with that of what it does even with none, whose seconds are returned.
        """
        runs = [self._best(up_to, count) for count in range(len(names))]
        # Noise can make a longer run the quicker one, and only ever adds time.
        ends = np.minimum.accumulate([seconds for _, seconds in runs][::-1])[::-1]
        counts = [int(traffic.get("all_reduces", 0)) for traffic, _ in runs]
        each = counts[-1] and self._each_all_reduce(counts[-1], runs[-1][0]["all_reduce_bytes"])
        spans, counts = (np.diff(totals, prepend=0).tolist() for totals in (ends, counts))
        for name, seconds, count in zip(names, spans, counts, strict=True):
            talking = min(count * each, seconds)
            self._seconds[name] += seconds - talking
            if count:
                self._seconds["communication"] += talking
        return spans[0]

    def of(self, seconds: float) -> Profile:
        """One run of the program, divided as the passes were."""
        total = sum(self._seconds.values())
        return {name: seconds * part / total for name, part in self._seconds.items()}

    def _best(self, up_to: Callable[[int], Any], count: int) -> tuple[Any, float]:
        diagnostics, seconds = timed(up_to, count)
        if seconds < _BRIEF_SECONDS and not self._mesh.is_multi_process:
            seconds = min(seconds, *(timed(up_to, count)[1] for _ in range(_BRIEF_REPEATS - 1)))
        return diagnostics, seconds

    def _each_all_reduce(self, count: int, size: Any) -> float:
        """Seconds for one of an update's mean size."""
        self._all_reduces = self._all_reduces or all_reduce_timer(self._mesh, int(size) // count)
        return self._all_reduces(count) / count
