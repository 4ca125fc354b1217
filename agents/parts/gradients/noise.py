"""The gradient noise scale (McCandlish et al. 2018, arXiv:1812.06162).

A mean gradient over B steps has the expected square |G|^2 + S / B. The batch S / |G|^2 is as much
noise as signal: past it, more steps for each update save few updates.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from ...agent import Diagnostics
from ..chunks import over_chunks, scale_rows
from ..collectives import all_mean, all_sum

SIGNAL, NOISE = "gradient_signal", "gradient_noise"
Chunk = Callable[[Any, jax.Array], tuple[tuple[Any, Diagnostics], Any]]
"""(rows, weight) -> ((the gradient's and the diagnostics' weighted sums), [row] values)"""


def signal_and_noise(halves: Any, counts: jax.Array) -> Diagnostics:
    """Unbiased estimates of |G|^2 and S, from the [2, ...] gradient sums of independent halves.

    Either is very noisy, so average each over many updates before dividing. Both are 0 if a half
    is empty.
    """
    both, safe = counts.min() > 0, jnp.where(counts > 0, counts, 1)
    first, second = (jax.tree.map(lambda leaf, i=i: leaf[i] / safe[i], halves) for i in (0, 1))
    apart = optax.tree.norm(optax.tree.sub(first, second), squared=True)
    return {
        SIGNAL: jnp.where(both, jnp.asarray(optax.tree.vdot(first, second)), 0),
        NOISE: jnp.where(both, apart / (1 / safe).sum(), 0),
    }


def mean_gradient(
    chunk: Chunk,
    rows: Any,
    weight: jax.Array,
    steps: jax.Array,
    num_envs: int | None,
    chunk_size: int,
    axis_name: str | None,
) -> tuple[Any, Diagnostics, Any]:
    """The mean gradient and diagnostics over every shard, with one all-reduce, and the values.

    `steps` is how many each weight stands for. With this shard's `num_envs`, which the rows
    cycle through, even and odd environments are summed apart, and give `signal_and_noise` too.
    """
    if num_envs is None:
        sums, values = over_chunks(chunk, rows, weight, chunk_size, axis_name)
        return *all_mean(sums, steps.sum(), axis_name), values

    first = 0 if axis_name is None else jax.lax.axis_index(axis_name) * num_envs
    parity = (first + jnp.arange(len(weight)) % num_envs) % 2
    member = parity[None] == jnp.arange(2)[:, None]

    def over(rows: Any, weight: jax.Array) -> Any:
        return over_chunks(chunk, rows, weight, chunk_size, axis_name)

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
    sums, counts = all_sum((sums, (member * steps[None]).sum(axis=1)), axis_name)
    total = jnp.where(counts.sum() > 0, counts.sum(), 1)
    gradient, means = jax.tree.map(lambda leaf: (leaf[0] + leaf[1]) / total, sums)
    return gradient, means | signal_and_noise(sums[0], counts), values
