"""Adding scores up into episodes, and averaging the latest ones without favouring short ones.

The first episodes to end are the shortest. So episodes are grouped by when they began, and a
**cohort** counts only once all of its episodes have ended. There are two at any time. The earlier
one takes no new episodes, and waits for those of its own that are still under way. Every episode
that begins joins the later one. When the earlier one is counted, the later one takes its place.

An episode's **measures** are its length, the square of its return and the numbers in its `info`.
They go by the names under which they are logged, and are NaN for an episode that lacks one.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...envs import INFO_PREFIX, SUCCESS
from .records import Scores

RETURN, LENGTH, SQUARE = "episode_return", "episode_length", "squared_return"


class Finished(NamedTuple):
    """The episodes that ended in one rollout."""

    totals: dict[str, jax.Array]
    """[cohort, 2], for the return and each measure: its sum, and the episodes that have it."""
    awaited: jax.Array
    """The number of episodes of the earlier cohort that have yet to end."""

    @staticmethod
    def of(running: jax.Array, later: jax.Array, scores: Scores) -> tuple[jax.Array, "Finished"]:
        """Carry the [2, env] scores and lengths of unfinished episodes through a rollout.

        `later` is [env]: whether the unfinished episode is of the later cohort.
        """

        def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            total = total + row[0]
            return jnp.where(row[1], 0, total), total

        finished = scores.finished
        gains = jnp.stack([scores.score, scores.valid.astype(scores.score.dtype)], axis=1)
        running, so_far = jax.lax.scan(add, running, (gains, finished[:, None]))
        values = {RETURN: so_far[:, 0], SQUARE: so_far[:, 0] ** 2, LENGTH: so_far[:, 1]}
        values |= {INFO_PREFIX + key: column for key, column in scores.info.items()}
        table = jnp.stack([*values.values()]).astype(running.dtype)  # [name, time, env]
        is_later = later[None] | (finished.cumsum(axis=0) > finished)
        member = finished[None] & jnp.stack([~is_later, is_later])  # [cohort, time, env]
        counts = (jnp.isfinite(table) & jnp.isfinite(table[:1]))[:, None] & member[None]
        sums = jnp.stack([jnp.where(counts, table[:, None], 0), counts], axis=2).sum(axis=(3, 4))
        awaited = (~later & ~finished.any(axis=0)).sum(dtype=jnp.int32)
        return running, Finished(dict(zip(values, sums, strict=True)), awaited)


class RecentEpisodes(NamedTuple):
    """The latest episodes that count. Its arrays are JAX's, or on the host NumPy's."""

    means: dict[str, Any]
    """For the return and each measure: a slot for each episode, oldest first, that holds its
    cohort's mean. A slot is NaN if it is empty, or stands for an episode without that measure."""
    pending: dict[str, Any]
    """As `Finished.totals`, of the episodes that have ended and do not count yet."""

    @staticmethod
    def none(window: int) -> "RecentEpisodes":
        names, dtype = (RETURN, LENGTH, SQUARE), jnp.result_type(float)
        means = {name: np.full(window, np.nan, dtype) for name in names}
        return RecentEpisodes(means, {name: np.zeros((2, 2), dtype) for name in names})

    def including(self, names: Iterable[str]) -> "RecentEpisodes":
        """On the host: with these measures too, which no earlier episode has had."""
        new, returns = [name for name in names if name not in self.means], self.means[RETURN]
        means = {name: returns * (0 if name == SUCCESS else np.nan) + 0 for name in new}
        pending = {name: np.zeros((2, 2), returns.dtype) for name in new}
        return RecentEpisodes(self.means | means, self.pending | pending)

    def only(self, names: Collection[str]) -> "RecentEpisodes":
        return RecentEpisodes(
            *({name: part[name] for name in part if name in names} for part in self)
        )

    @property
    def full(self) -> jax.Array:
        return jnp.isfinite(self.means[RETURN][0])

    def adding(self, finished: Finished) -> tuple["RecentEpisodes", jax.Array]:
        """Also gives the sum of the returns that count from now on, and their number."""
        totals = jnp.stack([self.pending[name] + finished.totals[name] for name in self.means])
        complete = finished.awaited == 0
        counted = jnp.where(complete, totals[:, 0], 0)
        pending = jnp.where(complete, jnp.stack([totals[:, 1], 0 * counted], axis=1), totals)
        recent = RecentEpisodes(
            self._counting(counted), dict(zip(self.means, pending, strict=True))
        )
        return recent, counted[list(self.means).index(RETURN)]

    def with_cohort(self, *parts: Mapping[str, Sequence[float]]) -> "RecentEpisodes":
        """On the host: count a cohort. Each part has some names' sums and counts of episodes."""
        recent = self.including(name for part in parts for name in part)
        totals = [np.sum([part.get(name, (0, 0)) for part in parts], 0) for name in recent.means]
        return recent._replace(means=recent._counting(np.array(totals, self.means[RETURN].dtype)))

    def mean(self) -> dict[str, jax.Array]:
        """Each over the episodes that have it; NaN if none has."""
        return {name: jnp.mean(v, where=jnp.isfinite(v)) for name, v in self.means.items()}

    def known(self) -> dict[str, float | None]:
        """On the host: `mean`, without the names that no episode has."""
        slots = {name: v[np.isfinite(v)] for name, v in self.means.items()}
        return {name: finite(float(v.mean(dtype=float))) for name, v in slots.items() if len(v)}

    def _counting(self, totals: Any) -> dict[str, Any]:
        """The `means` after a cohort with these [name, 2] sums and counts, which may be empty."""
        xp, names, window = totals.__array_namespace__(), list(self.means), len(self.means[RETURN])
        episodes = totals[names.index(RETURN), 1]
        # An episode that does not say that it has succeeded, has not.
        of_all = np.array([name == SUCCESS for name in names])
        sums, having = totals[:, :1], xp.where(of_all, episodes, totals[:, 1])[:, None]
        new, age = xp.minimum(episodes, window), np.arange(window, dtype=np.int32)[None, ::-1]
        # A measure fills as large a share of the new slots as the episodes that have it.
        means = xp.where(age * episodes < having * new, sums / xp.maximum(having, 1), np.nan)
        old = xp.roll(xp.stack([*self.means.values()]), -new.astype(np.int32), axis=1)
        return dict(zip(names, xp.where(age < new, means, old), strict=True))


def finite(value: float) -> float | None:
    """As JSON can hold it."""
    return value if math.isfinite(value) else None


def finish_episodes(running: np.ndarray, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """On the host: the new [env] running returns, and those of every episode that finished."""
    running, score = running.astype(np.float64), scores.score.astype(np.float64)
    returns, start = [np.empty(0)], 0
    for time in np.flatnonzero(scores.finished.any(axis=1)):
        running += score[start : time + 1].sum(axis=0)
        returns.append(running[scores.finished[time]])
        running[scores.finished[time]], start = 0, time + 1
    running += score[start:].sum(axis=0)
    return running, np.concatenate(returns)
