"""The hooks that finish a run before its last step: at a score, after a time, or if asked."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...configs import RunConfig, info_key
from ...envs import nearest, warn_once
from ...launch import Goal
from ...launch.runner import UpdateReport
from ..runs.folder import RunFolder
from ..runs.record import Record
from .hooks import Decision, Hook

_POLL_SECONDS_PER_RUN = 0.01  # A population polls its many folders less often than a lone run.


def stop_settings(config: RunConfig) -> dict[str, Any]:
    """Those under which an early finish holds."""
    return {"steps": config.steps, **dataclasses.asdict(config.stop)}


def already_finished_early(record: Record, config: RunConfig) -> bool:
    """Whether the run has finished early, under the steps and the rules that it has now."""
    return (record.early_finish or {}).get("settings") == stop_settings(config)


class StopAtScore(Hook):
    def __init__(self, goal: Goal, window: int) -> None:
        self._goal, self._window = goal, window
        self._in_evaluation = goal.metric.startswith("eval_")

    def after_span(self, record: Record, updates: Sequence[UpdateReport]) -> Decision:
        """A mean counts only over a whole window, as one lucky episode proves nothing."""
        if self._in_evaluation or not record.counted:
            return Decision()
        decision = self._judged({"episode_return": record.episode_return, **record.measures})
        return decision if record.counted >= self._window else Decision()

    def after_evaluation(self, record: Record) -> Decision:
        return self._judged(record.last_evaluation) if self._in_evaluation else Decision()

    def _judged(self, means: Mapping[str, float | None]) -> Decision:
        metric = self._goal.metric
        if (value := means.get(metric)) is not None:
            return Decision(finish="score" if self._goal.is_met_by(np.asarray(value)) else None)
        if info_key(metric):
            meant = nearest(metric, filter(info_key, means))
            hint = f". Did you mean {meant}?" if meant else ""
            warn_once(f"stop.metric is {metric}, but no recent episode had that key{hint}")
        return Decision()


class StopAfterTime(Hook):
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def poll(self, record: Record) -> Decision:
        return Decision(finish="time" if record.seconds >= self._seconds else None)


class StopOnRequest(Hook):
    """By a file in the run's folder, or by a callback."""

    def __init__(self, folder: RunFolder, runs: int) -> None:
        """`runs` is the number of those that the loop trains together."""
        self._folder, self._period = folder, runs * _POLL_SECONDS_PER_RUN
        self._polled_at, self.requested = time.monotonic(), False

    def poll(self, record: Record) -> Decision:
        if time.monotonic() - self._polled_at >= self._period:
            self._polled_at = time.monotonic()
            self.requested |= self._folder.finish_request.exists()
        return Decision(finish="request" if self.requested else None)
