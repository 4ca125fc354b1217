"""Backtracking within a trust region."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike


class Search(NamedTuple):
    """The step that was taken. If none was, `fraction`, `gain` and `kl` are 0."""

    params: Any
    fraction: jax.Array
    gain: jax.Array
    kl: jax.Array
    backtracks: jax.Array
    """The number of trials that were rejected."""


def backtracking_line_search(
    gain_and_kl: Callable[[Any], tuple[jax.Array, jax.Array]],
    params: Any,
    step: Any,
    max_kl: ArrayLike,
    ratio: ArrayLike,
    max_backtracks: int,
) -> Search:
    """Take the first of `step`, `ratio * step`, ... that gains and keeps KL within `max_kl`.

    If none does, `params` come back bit for bit.
    """

    def failing(loop: tuple[jax.Array, ...]) -> jax.Array:
        trials, accepted, *_ = loop
        return ~accepted & (trials <= max_backtracks)

    def attempt(loop: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        trials, _, fraction, _, _ = loop
        fraction = jnp.where(trials > 0, fraction * ratio, 1)
        gain, kl = gain_and_kl(optax.tree.add_scale(params, fraction, step))
        return trials + 1, jnp.isfinite(gain) & (gain > 0) & (kl <= max_kl), fraction, gain, kl

    # Made from the step, so that under `shard_map` the loop's values vary over shards if it does.
    zero = jnp.zeros_like(optax.tree.sum(step))
    start = (zero.astype(int), zero != 0, zero, zero, zero)
    trials, accepted, fraction, gain, kl = jax.lax.while_loop(failing, attempt, start)
    params = optax.tree.where(accepted, optax.tree.add_scale(params, fraction, step), params)
    fraction, gain, kl = (jnp.where(accepted, value, 0) for value in (fraction, gain, kl))
    return Search(params, fraction, gain, kl, trials - accepted)
