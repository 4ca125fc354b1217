"""Telling, from the ranks' pulses, that a job has failed and which rank is to blame."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

PERIOD_SECONDS = 0.5
_LONGEST_SILENCE = 30.0
# A death reaches the other ranks as an error from the network, so such an error may be an echo.
_INQUIRY_SECONDS = 4.0
_MOST_NAMED = 8


class Pulse(NamedTuple):
    """What a rank says of itself, once a period."""

    tick: int
    position: int
    """How many meetings it has come to."""
    error: str = ""
    status: int = 0
    """The exit status for an error that is surely its own, and otherwise 0."""


class Verdict(NamedTuple):
    cause: str
    status: int = 1


def longest_silence(timeout: float) -> float:
    return min(timeout, _LONGEST_SILENCE)


class Judge:
    """Its clock is the number of calls, so that suspending a whole job does not fail it."""

    def __init__(self, size: int, timeout: float) -> None:
        self._timeout, self._pulses = timeout, [Pulse(-1, 0)] * size
        self._silent, self._stalled, self._troubled = [0.0] * size, 0.0, 0.0

    def hear(self, pulses: Mapping[int, Pulse]) -> Verdict | None:
        """Take in each rank's latest pulse, one period after the last call."""
        self._stalled += PERIOD_SECONDS
        for rank, before in enumerate(self._pulses):
            now = self._pulses[rank] = pulses.get(rank, before)
            self._silent[rank] = self._silent[rank] + PERIOD_SECONDS if now == before else 0
            if now.position != before.position:
                self._stalled = 0
        errors = [
            Verdict(f"rank {rank}: {pulse.error}", pulse.status)
            for rank, pulse in enumerate(self._pulses)
            if pulse.error
        ]
        if own := [error for error in errors if error.status]:
            return own[0]
        self._troubled += PERIOD_SECONDS * bool(errors)

        limit = _INQUIRY_SECONDS if errors else longest_silence(self._timeout)
        if silent := [rank for rank, seconds in enumerate(self._silent) if seconds >= limit]:
            return Verdict(f"{_named(silent)} died or froze: no sign of life for {limit:g} s")
        if self._troubled > _INQUIRY_SECONDS + 2 * PERIOD_SECONDS:
            return errors[0]._replace(status=1)
        if self._stalled > self._timeout + 2 * PERIOD_SECONDS:
            least = min(pulse.position for pulse in self._pulses)
            behind = [rank for rank, pulse in enumerate(self._pulses) if pulse.position == least]
            return Verdict(
                f"{_named(behind)} made no progress for {self._timeout:g} s. If a compilation, "
                "a rollout, an update or an evaluation takes that long, raise --cluster.timeout"
            )
        return None


def _named(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - _MOST_NAMED} more" if len(ranks) > _MOST_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_NAMED]))}{more}"
