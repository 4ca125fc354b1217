"""Backtracking within a trust region."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from ..types import Params

GainAndKl = tuple[jax.Array, jax.Array]


class Search(NamedTuple):
    """The step that was taken. If none was, `fraction`, `gain` and `kl` are 0."""

    params: Params
    fraction: jax.Array
    gain: jax.Array
    kl: jax.Array
    backtracks: jax.Array
    """The number of lengths that were rejected."""


def backtracking_line_searches(
    gains_and_kls: Callable[[dict[str, Params]], dict[str, GainAndKl]],
    params: dict[str, Params],
    steps: dict[str, Params],
    max_kl: ArrayLike,
    ratio: ArrayLike,
    max_backtracks: int,
    at_once: int = 1,
) -> tuple[dict[str, Search], jax.Array]:
    """Take the first of `step`, `ratio * step`, ... that gains and keeps KL within `max_kl`.

    If none does, a network's `params` come back bit for bit. Independent networks are searched side
    by side, and `at_once` lengths are tried in each round.

    Each network takes the step that it would take alone, with one length at a time. A round is
    one vmapped call of `gains_and_kls`, and so one all-reduce. Their number is returned too.
    """
    # Made from the steps, so that under `shard_map` the loop's values vary over shards if they do.
    zero = jnp.zeros_like(optax.tree.sum(steps))

    def trial(fraction: jax.Array) -> dict[str, GainAndKl]:
        return gains_and_kls(optax.tree.add_scale(params, fraction, steps))

    def failing(loop: tuple[dict[str, Search], jax.Array]) -> jax.Array:
        found, rounds = loop
        unfound = jnp.any(jnp.array([search.fraction == 0 for search in found.values()]))
        return unfound & (rounds * at_once <= max_backtracks)

    def attempt(loop: tuple[dict[str, Search], jax.Array]) -> tuple[dict[str, Search], jax.Array]:
        found, rounds = loop
        backtracks = rounds * at_once + jnp.arange(at_once)
        fractions = jnp.power(ratio, backtracks.astype(zero.dtype))
        if at_once > 1:
            results = jax.vmap(trial)(fractions)
        else:
            results = jax.tree.map(jnp.atleast_1d, trial(fractions[0]))

        def first_that_passes(earlier: Search, gain: jax.Array, kl: jax.Array) -> Search:
            passes = jnp.isfinite(gain) & (gain > 0) & (kl <= max_kl)
            passes &= (backtracks <= max_backtracks) & (earlier.fraction == 0)
            first = (values[passes.argmax()] for values in (fractions, gain, kl, backtracks))
            return optax.tree.where(passes.any(), Search(None, *first), earlier)

        return {name: first_that_passes(found[name], *results[name]) for name in found}, rounds + 1

    def taken(name: str, search: Search) -> Search:
        moved = optax.tree.add_scale(params[name], search.fraction, steps[name])
        return search._replace(params=optax.tree.where(search.fraction > 0, moved, params[name]))

    no_step = Search(None, zero, zero, zero, zero.astype(int) + max_backtracks + 1)
    start = dict.fromkeys(params, no_step), zero.astype(int)
    found, rounds = jax.lax.while_loop(failing, attempt, start)
    return {name: taken(name, search) for name, search in found.items()}, rounds
