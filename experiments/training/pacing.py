"""The loop's decisions that go by the clock. None of them changes what a run learns."""

import time
from typing import NamedTuple

from ...configs import RunConfig
from ...launch.profiling import Profile
from ..runs.record import Record, training_seconds

SPAN_SECONDS = 0.5
_MOST_GROWTH = 8  # Of one span over the last. A span's rows are written during the next one.
# Timing the phases means compiling them, which the cache may hide when the run itself starts.
_LEAST_COMPILE_SECONDS = 10.0
# The phases are timed again only after training for this many times what the last timing took.
_WAIT = {"auto": 200, "always": 20}
# The same for saving a replay buffer. That costs 1% once it is full, and under 2% while it grows.
_WAIT_AFTER_REPLAY = 100


class SpanPlan(NamedTuple):
    """What the loop does next. With several ranks, all follow the first one's plan."""

    stop: bool
    save: bool
    updates: int
    time_phases: bool


class Pacing:
    def __init__(self, config: RunConfig) -> None:
        self._config, self._saved_at = config, time.monotonic()
        self._mode = "always" if config.profile else config.time_phases
        self._updates, self._seconds_per_update = 0, 0.0
        self._timing_cost, self._since_timing = 0.0, 0.0
        self._save_every = config.checkpoint_seconds

    def plan(self, record: Record, stop: bool) -> SpanPlan:
        until_save = self._saved_at + self._save_every - time.monotonic()
        seconds = min(SPAN_SECONDS, until_save if until_save > 0 else self._save_every)
        updates = seconds / self._seconds_per_update if self._updates else 1
        updates = max(min(round(updates), _MOST_GROWTH * self._updates), 1)
        return SpanPlan(stop, until_save <= 0, updates, self._phases_are_due(record))

    def saved(self, replay_seconds: float = 0.0) -> None:
        """`replay_seconds` is the time that the save took, if it had a replay buffer to write."""
        wait, cluster = _WAIT_AFTER_REPLAY * replay_seconds, self._config.cluster
        if cluster.name == "slurm":  # The save at a job's time limit may not end in time.
            wait = min(wait, 60 * cluster.minutes / 3)
        self._save_every = max(self._config.checkpoint_seconds, wait)
        self._saved_at = time.monotonic()

    def spanned(self, plan: SpanPlan, updates: int, seconds: float, profile: Profile) -> None:
        """Take in a span that made so many updates."""
        seconds = training_seconds(seconds, profile)
        self._since_timing += seconds
        if plan.time_phases:
            self._timing_cost, self._since_timing = profile.get("profiling", 0.0) or 1.0, 0.0
        if updates >= self._updates or updates == plan.updates:  # It was not cut short.
            self._seconds_per_update = seconds / max(updates, self._updates, 1)
            self._updates = max(updates, 1)

    def _phases_are_due(self, record: Record) -> bool:
        if self._mode == "never":
            return False
        if self._timing_cost:
            return self._since_timing >= _WAIT[self._mode] * self._timing_cost
        if self._mode == "always":
            return True
        speed = record.steps_per_second if self._updates > 1 or self._since_timing > 5 else None
        seconds_left = (self._config.steps - record.steps) / speed if speed else 0
        return seconds_left >= _WAIT["auto"] * _LEAST_COMPILE_SECONDS
