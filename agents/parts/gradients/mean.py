"""The mean gradient over a batch that is cut into chunks and shards."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ...types import Diagnostics, Params, PyTree
from ..chunks import over_chunks, scale_rows
from ..collectives import all_mean, all_sum, varying
from ..sampling import first_env_of_shard
from .noise import signal_and_noise

Objective = Callable[[Params, PyTree, jax.Array], tuple[jax.Array, tuple[Diagnostics, Any]]]
"""(parameters, rows, weight) -> (its weighted sum, (the diagnostics' sums, [row] values))"""


def mean_gradient(
    objective: Objective,
    params: Params,
    rows: PyTree,
    weight: jax.Array,
    steps: jax.Array,
    num_envs: int | None,
    chunk_size: int,
    axis_name: str | None,
    other_sums: dict[str, PyTree] | None = None,
) -> tuple[Params, dict[str, PyTree], PyTree]:
    """The mean gradient and diagnostics over every shard, with one all-reduce, and the values.

    `steps` is the number of valid steps in each row, and the mean is over those.

    If `num_envs` is given, row i must come from this shard's environment i % num_envs. Even and odd
    environments are then summed apart, and the two halves give `signal_and_noise` too.

    `other_sums` go in the same all-reduce. They are divided by the same count of steps, and are
    returned among the diagnostics.
    """
    local, others = varying(params, axis_name), other_sums or {}

    def chunk(rows: PyTree, weight: jax.Array) -> tuple[PyTree, PyTree]:
        gradient, (sums, values) = jax.grad(objective, has_aux=True)(local, rows, weight)
        return (gradient, sums), values

    def over(rows: PyTree, weight: jax.Array) -> Any:
        return over_chunks(chunk, rows, weight, chunk_size, axis_name)

    if num_envs is None:
        (gradient, sums), values = over(rows, weight)
        return *all_mean((gradient, sums | others), steps.sum(), axis_name), values

    parity = (first_env_of_shard(num_envs, axis_name) + jnp.arange(len(weight)) % num_envs) % 2
    member = parity[None] == jnp.arange(2)[:, None]

    def half(index: jax.Array) -> Any:
        pairs = jax.tree.map(lambda leaf: leaf.reshape(-1, 2, *leaf.shape[1:]), (rows, weight))
        return over(*jax.tree.map(lambda leaf: leaf[:, index], pairs))

    if num_envs == 1:
        sums, values = over(rows, weight)
        sums = jax.tree.map(lambda leaf: jnp.tensordot(member[:, 0], leaf, 0), sums)
    elif num_envs % 2:  # Shards' halves differ in shape, so each takes a masked pass.
        sums, values = jax.lax.map(lambda mask: over(rows, scale_rows(mask, weight)), member)
        values = jax.tree.map(lambda leaf: leaf[0], values)
    else:
        sums, values = jax.lax.map(half, jnp.arange(2))
        values = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1).reshape(-1, *leaf.shape[2:]), values)
    steps = steps.reshape(len(steps), -1).sum(axis=1)
    sums, others, counts = all_sum((sums, others, (member * steps[None]).sum(axis=1)), axis_name)
    total = jnp.where(counts.sum() > 0, counts.sum(), 1)
    gradient, means = jax.tree.map(lambda leaf: (leaf[0] + leaf[1]) / total, sums)
    means |= jax.tree.map(lambda leaf: leaf / total, others)
    return gradient, means | signal_and_noise(sums[0], counts), values
