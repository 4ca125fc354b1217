"""The measures of the latest episodes, where their keys are known only once they have been seen.

A compiled program needs its keys in advance, so the `info` of host environments is averaged here.
"""

import collections
import itertools
import math
from collections.abc import Iterable

import numpy as np

from ...envs import INFO_PREFIX, SUCCESS
from .episodes import Columns, finite
from .records import Scores

Measures = dict[str, float]
"""Of one episode."""


def episode_infos(scores: Scores) -> list[tuple[int, Measures]]:
    """For each episode that ended in a rollout, in order, its time step and its `info`."""
    times = np.nonzero(scores.finished)[0].tolist()
    episodes: list[Measures] = [{} for _ in times]
    for key, values in scores.info.items():
        for episode, value in zip(episodes, values[scores.finished].tolist(), strict=True):
            if math.isfinite(value):
                episode[INFO_PREFIX + key] = value
    return list(zip(times, episodes, strict=True))


class RecentMeasures:
    def __init__(self, window: int, saved: Columns) -> None:
        self._episodes: collections.deque[Measures] = collections.deque(maxlen=window)
        self._has_success = False
        newest_first = itertools.zip_longest(*(reversed(column) for column in saved.values()))
        self.add(
            {name: value for name, value in zip(saved, row, strict=True) if value is not None}
            for row in reversed(list(newest_first))
        )

    def add(self, episodes: Iterable[Measures]) -> None:
        self._episodes.extend(episodes)
        self._has_success = self._has_success or any(SUCCESS in each for each in self._episodes)

    @property
    def empty(self) -> bool:
        return not (self._has_success or any(self._episodes))

    def columns(self) -> Columns:
        names = sorted({name for episode in self._episodes for name in episode})
        columns = {name: [episode.get(name) for episode in self._episodes] for name in names}
        if self._has_success:  # An episode that does not say so has not succeeded.
            columns[SUCCESS] = [episode.get(SUCCESS, 0.0) for episode in self._episodes]
        return columns

    def means(self) -> dict[str, float | None]:
        """Each over the episodes that have it."""
        columns = self.columns()
        known = {name: [v for v in column if v is not None] for name, column in columns.items()}
        return {name: finite(sum(values) / len(values)) for name, values in known.items()}
