"""Adding scores up into episodes, and keeping the returns of the latest ones.

An episode's other **measures** are its length and the numbers in its `info`. They go by the names
under which they are logged, and are NaN for an episode that lacks one.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...envs import INFO_PREFIX
from .records import Scores

LENGTH = "episode_length"
Columns = Mapping[str, Sequence[float | None]]
"""The measures of the latest episodes as they are saved: oldest first, and with None for NaN."""

# A shard reports this many times its share of the window, so that the message does not grow with
# the number of shards.
_SURPLUS = 4


class Finished(NamedTuple):
    """The episodes that ended in one rollout."""

    episodes: jax.Array
    return_sum: jax.Array
    times: jax.Array
    returns: jax.Array
    """The latest episodes' returns, oldest first. `times` has the step at which each ended, or
    -1 for an unused slot."""
    measures: dict[str, jax.Array]

    @staticmethod
    def of(running: jax.Array, scores: Scores, slots: int) -> tuple[jax.Array, "Finished"]:
        """Carry the [2, env] scores and lengths of unfinished episodes through a rollout."""

        def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            total = total + row[0]
            return jnp.where(row[1], 0, total), total

        gains = jnp.stack([scores.score, scores.valid.astype(scores.score.dtype)], axis=1)
        running, totals = jax.lax.scan(add, running, (gains, scores.finished[:, None]))
        finished, returns = scores.finished.ravel(), totals[:, 0].ravel()
        so_far = finished.cumsum(dtype=jnp.int32)
        later = so_far[-1] - so_far  # The episodes that end after each row.
        slot = jnp.where(finished & (later < slots), slots - 1 - later, slots)
        rows = jnp.full(slots, -1).at[slot].set(jnp.arange(len(slot)), mode="drop")
        times = (rows // running.shape[1]).astype(jnp.int32)
        measures = {LENGTH: totals[:, 1]} | {INFO_PREFIX + k: v for k, v in scores.info.items()}
        measures = {name: values.ravel()[rows] for name, values in measures.items()}
        return_sum = returns.sum(where=finished)
        return running, Finished(so_far[-1], return_sum, times, returns[rows], measures)

    def merged(self) -> "Finished":
        """From [shard, ...] leaves, in the order of time and then of environment."""
        latest = jax.tree.map(jnp.ravel, (self.times, self.returns, self.measures))
        if len(self.episodes) > 1:
            order = jnp.argsort(latest[0], stable=True)
            latest = jax.tree.map(lambda values: values[order], latest)
        return Finished(self.episodes.sum(dtype=jnp.int32), self.return_sum.sum(), *latest)


class RecentReturns(NamedTuple):
    """The returns of the latest episodes, oldest first. Only the last `filled` are real."""

    returns: Any
    filled: Any
    measures: dict[str, Any]

    @staticmethod
    def of(
        returns: tuple[float, ...], window: int, names: Iterable[str], saved: Columns
    ) -> "RecentReturns":
        """`names` are those of the measures that it keeps."""

        def padded(values: Sequence[float | None], blank: float) -> np.ndarray:
            return np.array([blank] * (window - len(values)) + [*values], jnp.result_type(float))

        measures = {name: padded(saved.get(name, ()), np.nan) for name in names}
        return RecentReturns(padded(returns, 0), np.int32(len(returns)), measures)

    def slots(self, shards: int) -> int:
        return reported_share(len(self.returns), shards)

    def adding(self, finished: Finished) -> "RecentReturns":
        window, slots = len(self.returns), len(finished.returns)
        new = (finished.times >= 0).sum(dtype=jnp.int32)
        # Counted back from the newest, the new returns come first and the old ones after them.
        age = jnp.arange(window)[::-1]
        index = jnp.where(age < new, window + slots - 1 - age, window - 1 - age + new)
        returns, measures = jax.tree.map(
            lambda old, new: jnp.concatenate([old, new.astype(old.dtype)])[index],
            (self.returns, self.measures),
            (finished.returns, finished.measures),
        )
        return RecentReturns(returns, jnp.minimum(self.filled + new, window), measures)

    def mean(self) -> jax.Array:
        """NaN until an episode has ended."""
        return self.returns.sum() / self.filled

    def mean_measures(self) -> dict[str, jax.Array]:
        """Each over the episodes that have it; NaN if none has."""
        return {name: jnp.mean(v, where=jnp.isfinite(v)) for name, v in self.measures.items()}

    def columns(self) -> Columns:
        first = len(self.returns) - self.filled
        return {name: [*map(finite, v[first:].tolist())] for name, v in self.measures.items()}

    def as_tuple(self) -> tuple[float, ...]:
        return tuple(self.returns[len(self.returns) - self.filled :].tolist())


def reported_share(window: int, shards: int) -> int:
    """How many of its finished episodes each shard has to report."""
    return min(window, math.ceil(_SURPLUS * window / shards))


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
