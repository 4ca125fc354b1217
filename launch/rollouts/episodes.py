"""Adding scores up into episodes, and keeping the returns of the latest ones."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .records import Scores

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

    @staticmethod
    def of(running: jax.Array, scores: Scores, slots: int) -> tuple[jax.Array, "Finished"]:
        """Carry the [env] scores of unfinished episodes through a rollout."""

        def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            total = total + row[0]
            return jnp.where(row[1], 0, total), total

        running, totals = jax.lax.scan(add, running, (scores.score, scores.finished))
        finished, totals = scores.finished.ravel(), totals.ravel()
        so_far = finished.cumsum(dtype=jnp.int32)
        later = so_far[-1] - so_far  # The episodes that end after each row.
        slot = jnp.where(finished & (later < slots), slots - 1 - later, slots)
        rows = jnp.full(slots, -1).at[slot].set(jnp.arange(len(slot)), mode="drop")
        times = (rows // len(running)).astype(jnp.int32)
        return running, Finished(so_far[-1], totals.sum(where=finished), times, totals[rows])

    def merged(self) -> "Finished":
        """From [shard, ...] leaves, in the order of time and then of environment."""
        times, returns = self.times.ravel(), self.returns.ravel()
        if len(self.episodes) > 1:
            times, returns = jax.lax.sort_key_val(times, returns, is_stable=True)
        return Finished(self.episodes.sum(dtype=jnp.int32), self.return_sum.sum(), times, returns)


class RecentReturns(NamedTuple):
    """The returns of the latest episodes, oldest first. Only the last `filled` are real."""

    returns: Any
    filled: Any

    @staticmethod
    def of(returns: tuple[float, ...], window: int) -> "RecentReturns":
        padded = np.zeros(window, jnp.result_type(float))
        padded[window - len(returns) :] = returns
        return RecentReturns(padded, np.int32(len(returns)))

    def slots(self, shards: int) -> int:
        """How many of its finished episodes each shard has to report."""
        return min(len(self.returns), math.ceil(_SURPLUS * len(self.returns) / shards))

    def adding(self, finished: Finished) -> "RecentReturns":
        window, slots = len(self.returns), len(finished.returns)
        new = (finished.times >= 0).sum(dtype=jnp.int32)
        # Counted back from the newest, the new returns come first and the old ones after them.
        age = jnp.arange(window)[::-1]
        index = jnp.where(age < new, window + slots - 1 - age, window - 1 - age + new)
        returns = jnp.concatenate([self.returns, finished.returns])[index]
        return RecentReturns(returns, jnp.minimum(self.filled + new, window))

    def mean(self) -> jax.Array:
        """NaN until an episode has ended."""
        return self.returns.sum() / self.filled

    def as_tuple(self) -> tuple[float, ...]:
        return tuple(self.returns[len(self.returns) - self.filled :].tolist())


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
