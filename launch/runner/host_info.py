"""The `info` of host environments' episodes, from every actor and rank, for a span's updates."""

from collections.abc import Sequence

from ...envs import INFO_PREFIX
from ..cluster.group import Group
from ..rollouts.cohorts import Cohorts, Totals, episode_infos
from ..rollouts.episodes import RETURN, RecentEpisodes
from ..rollouts.records import Scores
from .reports import UpdateReport


class HostInfo:
    """A program needs its keys in advance, so this is averaged on the host.

    Ranks exchange it once in a span, and only if any of them has some.
    """

    def __init__(self, recent: RecentEpisodes, group: Group) -> None:
        self._recent = recent.only([RETURN, *filter(_is_info, recent.means)])
        self._group, self._cohorts, self._means = group, Cohorts(), self._known_means()
        self._counted: list[Totals] = []

    def note(self, of_each_actor: Sequence[Scores], update: UpdateReport) -> None:
        """Take in an update's rollout."""
        first_env = 0
        for scores in of_each_actor:
            self._cohorts.add(episode_infos(scores, first_env))
            first_env += scores.finished.shape[1]
        self._counted.append(self._cohorts.take_earlier() if update.counted else {})

    @property
    def any_noted(self) -> bool:
        return any(self._counted)

    def added_to(self, updates: list[UpdateReport], any_rank_noted: bool) -> list[UpdateReport]:
        """The span's updates, each with the means as they stood after it."""
        own, self._counted, completed = self._counted, [], []
        of_ranks = self._group.exchange(own) if any_rank_noted else [own]
        for update, *totals in zip(updates, *of_ranks, strict=False):
            if update.counted:
                self._recent = self._recent.with_cohort({RETURN: [0, update.counted]}, *totals)
                self._means = self._known_means()
            completed.append(update._replace(measures={**update.measures, **self._means}))
        return completed

    def beside(self, recent: RecentEpisodes) -> RecentEpisodes:
        """What a program has counted, with this."""
        own = {name: slots for name, slots in self._recent.means.items() if _is_info(name)}
        return recent._replace(means=recent.means | own)

    def _known_means(self) -> dict[str, float | None]:
        return {name: mean for name, mean in self._recent.known().items() if _is_info(name)}


def _is_info(name: str) -> bool:
    return name.startswith(INFO_PREFIX)
