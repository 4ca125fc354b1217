"""Adding up the first episode of each environment in an evaluation."""

from typing import Any, NamedTuple

import numpy as np

from ...envs import INFO_PREFIX
from ..rollouts.episodes import LENGTH
from ..rollouts.records import Scores

STRETCH = 50
"""The steps that are played between looks at which episodes have ended."""


class Tally(NamedTuple):
    """Taking whichever episodes end first would favour short ones, so each environment plays one.

    The arrays may be NumPy's or JAX's.
    """

    returns: Any
    playing: Any
    """[env]: the first episode has not ended yet."""
    steps: Any
    measures: dict[str, Any]
    """[env]: the episode's length so far and, once it has ended, its `info`."""

    @staticmethod
    def first(num_envs: int, info_keys: tuple[str, ...] = ()) -> "Tally":
        info = {INFO_PREFIX + key: np.full(num_envs, np.nan) for key in info_keys}
        measures = {LENGTH: np.zeros(num_envs), **info}
        return Tally(np.zeros(num_envs), np.ones(num_envs, bool), np.int32(0), measures)

    def adding(self, scores: Scores, max_steps: int) -> "Tally":
        ended_before = scores.finished.cumsum(axis=0) > scores.finished
        in_time = (self.steps + np.arange(STRETCH, dtype=np.int32) < max_steps)[:, None]
        counted = self.playing[None] & in_time & ~ended_before
        last_step, where = scores.finished & counted, counted.__array_namespace__().where
        ended, measures = last_step.any(axis=0), dict(self.measures)
        measures[LENGTH] = measures[LENGTH] + (scores.valid & counted).sum(axis=0)
        for key, values in scores.info.items():
            so_far = measures.get(INFO_PREFIX + key, np.nan)
            measures[INFO_PREFIX + key] = where(ended, values.sum(axis=0, where=last_step), so_far)
        return Tally(
            self.returns + scores.score.sum(axis=0, where=counted),
            self.playing & ~ended,
            self.steps + STRETCH,
            measures,
        )
