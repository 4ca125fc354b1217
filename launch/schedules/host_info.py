"""The `info` of host environments' episodes, from every actor and rank, for a span's updates."""

import itertools
import operator
from collections.abc import Iterable, Sequence

from ...envs import INFO_PREFIX
from ..cluster.group import Group
from ..rollouts.episodes import Columns, reported_share
from ..rollouts.host_measures import Measures, RecentMeasures, episode_infos
from ..rollouts.records import Scores
from .interface import Update


class InfoOfRun:
    """Ranks exchange it once in a span, and only if any of them has some."""

    def __init__(self, window: int, saved: Columns, group: Group) -> None:
        own = {name: column for name, column in saved.items() if name.startswith(INFO_PREFIX)}
        self.recent, self._group = RecentMeasures(window, own), group
        self._window, self._most = window, reported_share(window, group.size)
        self._noted: list[Sequence[Scores]] = []

    def note(self, of_each_actor: Sequence[Scores]) -> None:
        """Take in an update's rollout."""
        self._noted.append(of_each_actor)

    @property
    def any_noted(self) -> bool:
        return any(scores.info for update in self._noted for scores in update)

    def added_to(self, updates: list[Update], any_rank_noted: bool) -> list[Update]:
        """The span's updates, each with the means as they stood after it."""
        noted, self._noted = self._noted, []
        if self.recent.empty and not any_rank_noted:
            ended = min(sum(update.episodes for update in updates), self._window)
            self.recent.add({} for _ in range(ended))
            return updates
        own = [_in_order(map(episode_infos, actors))[-self._most :] for actors in noted]
        by_update, completed = zip(*self._group.exchange(own), strict=True), []
        for update, of_each_rank in zip(updates, by_update, strict=False):
            self.recent.add(measures for _, measures in _in_order(of_each_rank))
            completed.append(update._replace(measures={**update.measures, **self.recent.means()}))
        return completed


def _in_order(parts: Iterable[list[tuple[int, Measures]]]) -> list[tuple[int, Measures]]:
    """By time and then by environment, as returns are."""
    return sorted(itertools.chain(*parts), key=operator.itemgetter(0))
