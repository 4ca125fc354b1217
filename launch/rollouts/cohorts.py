"""The cohorts of `episodes.py`, for episodes that come to the host one by one.

Those are the `info` of host environments, and all that Hogwild's workers report.
"""

import math
from collections.abc import Iterable

import numpy as np

from ...envs import INFO_PREFIX
from .records import Scores

Measures = dict[str, float]
"""Of one episode."""
Totals = dict[str, list[float]]
"""For each measure: its sum, and the number of episodes that have it."""


def episode_infos(scores: Scores, first_env: int = 0) -> list[tuple[int, Measures]]:
    """For each episode that ended in a rollout, in order, its environment and its `info`."""
    envs = (first_env + np.nonzero(scores.finished)[1]).tolist()
    episodes: list[Measures] = [{} for _ in envs]
    for key, values in scores.info.items():
        for episode, value in zip(episodes, values[scores.finished].tolist(), strict=True):
            if math.isfinite(value):
                episode[INFO_PREFIX + key] = value
    return list(zip(envs, episodes, strict=True))


class Cohorts:
    """The episodes that have ended and do not count yet."""

    def __init__(self) -> None:
        self._totals: list[Totals] = [{}, {}]
        self.in_later: set[int] = set()
        """The environments whose episode of the earlier cohort has ended."""

    def add(self, episodes: Iterable[tuple[int, Measures]]) -> None:
        for env, measures in episodes:
            totals = self._totals[env in self.in_later]
            self.in_later.add(env)
            for name, value in measures.items():
                total, count = totals.get(name, (0, 0))
                totals[name] = [total + value, count + 1]

    def take_earlier(self) -> Totals:
        earlier, later = self._totals
        self._totals, self.in_later = [later, {}], set()
        return earlier
