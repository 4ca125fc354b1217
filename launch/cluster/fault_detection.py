"""Deciding from the ranks' heartbeats that a job has failed, and which rank caused it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

PERIOD_SECONDS = 0.5
_LONGEST_SILENCE = 30.0
# When a rank dies, the others get network errors. So an error of unknown origin is held back for
# this long, to see whether a rank has gone silent.
_ERROR_WAIT_SECONDS = 4.0
_MOST_NAMED = 8


class Heartbeat(NamedTuple):
    """What each rank publishes about itself every `PERIOD_SECONDS`."""

    tick: int
    position: int
    """The number of barriers and collectives that it has reached."""
    error: str = ""
    status: int = 0
    """The exit status for an error that is surely its own, and otherwise 0."""
    work: int = 0
    """Rises while it steps environments or compiles, on its way to the next position."""


class JobFailure(NamedTuple):
    """The message that every rank prints, and the status with which it exits."""

    cause: str
    status: int = 1


def longest_silence(timeout: float) -> float:
    """The seconds without a heartbeat after which a rank is taken to be dead."""
    return min(timeout, _LONGEST_SILENCE)


class FaultDetector:
    """Finds ranks that have failed, gone silent or stopped making progress.

    It measures time by counting calls to `check`, so that suspending a whole job does not fail it.
    """

    def __init__(self, size: int, timeout: float) -> None:
        self._timeout, self._heartbeats = timeout, [Heartbeat(-1, 0)] * size
        self._silent, self._stalled, self._since_error = [0.0] * size, 0.0, 0.0

    def check(self, heartbeats: Mapping[int, Heartbeat]) -> JobFailure | None:
        """Take in each rank's latest heartbeat, one period after the last call."""
        self._stalled += PERIOD_SECONDS
        for rank, before in enumerate(self._heartbeats):
            now = self._heartbeats[rank] = heartbeats.get(rank, before)
            self._silent[rank] = self._silent[rank] + PERIOD_SECONDS if now == before else 0
            if (now.position, now.work) != (before.position, before.work):
                self._stalled = 0
        errors = [
            JobFailure(f"rank {rank}: {heartbeat.error}", heartbeat.status)
            for rank, heartbeat in enumerate(self._heartbeats)
            if heartbeat.error
        ]
        if own := [error for error in errors if error.status]:
            return own[0]
        self._since_error += PERIOD_SECONDS * bool(errors)

        limit = _ERROR_WAIT_SECONDS if errors else longest_silence(self._timeout)
        if silent := [rank for rank, seconds in enumerate(self._silent) if seconds >= limit]:
            return JobFailure(f"{_named(silent)} died or froze: no sign of life for {limit:g} s")
        if self._since_error > _ERROR_WAIT_SECONDS + 2 * PERIOD_SECONDS:
            return errors[0]._replace(status=1)
        if self._stalled > self._timeout + 2 * PERIOD_SECONDS:
            least = min(beat.position for beat in self._heartbeats)
            behind = [rank for rank, beat in enumerate(self._heartbeats) if beat.position == least]
            return JobFailure(
                f"{_named(behind)} made no progress for {self._timeout:g} s. If one update, or one "
                "step of the environment, takes that long, raise --cluster.timeout"
            )
        return None


def _named(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - _MOST_NAMED} more" if len(ranks) > _MOST_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_NAMED]))}{more}"
