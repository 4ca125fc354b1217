"""Charging a run's wall time to its record."""

import time

from ...launch.profiling.stopwatch import Stopwatch
from .. import ledger
from ..runs.snapshot import Record


class Clock(Stopwatch):
    """A stopwatch that also counts the whole time since `began`, a `time.monotonic()`."""

    def __init__(self, began: float) -> None:
        super().__init__()
        self._last = began

    def charge(self, record: Record, *clocks: str) -> tuple[Record, float]:
        """Add the time since the last call to `seconds`, to these clocks and to the profile."""
        seconds = self._lap()
        amounts = dict.fromkeys(("seconds", *clocks), seconds)
        return ledger.spend(record, self.drain(), **amounts), seconds

    def charge_to(self, phase: str, record: Record, *clocks: str) -> Record:
        """The same, with all of that time in one phase, and none under way afterwards."""
        self.finish()
        seconds = self._lap()
        return ledger.spend(
            record, {phase: seconds}, **dict.fromkeys(("seconds", *clocks), seconds)
        )

    def _lap(self) -> float:
        before, self._last = self._last, time.monotonic()
        return self._last - before
