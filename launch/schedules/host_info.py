"""The `info` of host environments' episodes, from every actor and rank, for a span's updates."""

from collections.abc import Sequence

from ...envs import INFO_PREFIX
from ..cluster.group import Group
from ..rollouts.episodes import Columns
from ..rollouts.host_measures import Cohorts, RecentMeasures, Totals, episode_infos
from ..rollouts.records import Scores
from .interface import Update


class InfoOfRun:
    """Ranks exchange it once in a span, and only if any of them has some."""

    def __init__(self, window: int, saved: Columns, group: Group) -> None:
        own = {name: column for name, column in saved.items() if name.startswith(INFO_PREFIX)}
        self.recent, self._group = RecentMeasures(window, own), group
        self._cohorts = Cohorts()
        self._counted: list[Totals] = []

    def note(self, of_each_actor: Sequence[Scores], update: Update) -> None:
        """Take in an update's rollout."""
        first_env = 0
        for scores in of_each_actor:
            self._cohorts.add(episode_infos(scores, first_env))
            first_env += scores.finished.shape[1]
        self._counted.append(self._cohorts.take_earlier() if update.counted else {})

    @property
    def any_noted(self) -> bool:
        return any(self._counted)

    def added_to(self, updates: list[Update], any_rank_noted: bool) -> list[Update]:
        """The span's updates, each with the means as they stood after it."""
        own, self._counted, completed = self._counted, [], []
        of_ranks = self._group.exchange(own) if any_rank_noted else [own]
        for update, *totals in zip(updates, *of_ranks, strict=False):
            self.recent.add(update.counted, totals)
            means = {} if self.recent.empty else self.recent.means()
            completed.append(update._replace(measures={**update.measures, **means}))
        return completed
