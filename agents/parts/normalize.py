"""Running moments, and observations normalised by them."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...envs import Box, Discrete, MultiDiscrete, Observations, Space, is_image
from ..types import PyTree
from .chunks import over_chunks, scale_rows
from .collectives import all_sum
from .networks.torsos import NetworkConfig


class Moments(NamedTuple):
    """A count of rows, and their mean and variance."""

    rows: jax.Array
    mean: jax.Array
    variance: jax.Array

    @staticmethod
    def initial(shape: tuple[int, ...] = (), deviation: float = 1.0) -> "Moments":
        """Moments of no rows, which the first batch replaces."""
        return Moments(jnp.zeros(()), jnp.zeros(shape), deviation**2 * jnp.ones(shape))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque 1979)."""
        rows = self.rows + other.rows
        share = other.rows / jnp.maximum(rows, 1)
        shift = other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(rows, self.mean + share * shift, variance)


def moments(
    rows: PyTree, weight: jax.Array, axis_name: str | None, chunk_size: int | None = None
) -> Any:
    """`Moments` for each [row, ...] leaf of `rows`, over the weighted rows of every shard.

    Each shard makes two passes, because a mean of squares loses the variance of values far from
    zero. One all-reduce then combines the shards.
    """
    return moments_and_maximum(rows, (), weight, axis_name, chunk_size)[0]


def moments_and_maximum(
    rows: PyTree, own_maximum: Any, weight: jax.Array, axis_name: str | None, chunk_size: int | None
) -> tuple[PyTree, PyTree]:
    """`moments`, and from the same all-reduce the largest of the shards' `own_maximum`."""

    def total(function: Callable[..., jax.Array], *others: PyTree) -> Any:
        def chunk(rows: PyTree, weight: jax.Array) -> tuple[PyTree, None]:
            def add_up(leaf: jax.Array, *other: jax.Array) -> jax.Array:
                values = function(leaf.astype(weight.dtype), *other)
                return jnp.tensordot(weight, values, 1, precision="highest")

            return jax.tree.map(add_up, rows, *others), None

        return over_chunks(chunk, rows, weight, chunk_size, axis_name)[0]

    count = weight.sum()
    divisor = jnp.where(count > 0, count, 1)
    means = jax.tree.map(lambda total: total / divisor, total(lambda x: x))
    squares = total(lambda x, mean: (x - mean[None]) ** 2, means)
    own = jax.tree.map(lambda mean, square: Moments(count, mean, square / divisor), means, squares)
    if axis_name is None:
        return own, own_maximum
    tables = jax.tree.map(functools.partial(_as_table, axis_name), rows, own)
    tables, maxima = all_sum((tables, _in_own_row(axis_name, own_maximum)), axis_name)
    return jax.tree.map(_of_all_shards, rows, tables), jax.tree.map(jnp.max, maxima)


def _as_table(axis_name: str, rows: jax.Array, own: Moments) -> Moments:
    """A shard's moments, in its own row of [shard, ...] zeros, so that a sum gathers them.

    Frames have too many pixels for that. As bytes are never far from zero, their sums will do.
    """
    if rows.dtype.itemsize == 1:
        return Moments(own.rows, own.rows * own.mean, own.rows * (own.variance + own.mean**2))
    return _in_own_row(axis_name, own)


def _in_own_row(axis_name: str, own: Any) -> Any:
    index, shards = jax.lax.axis_index(axis_name), jax.lax.axis_size(axis_name)
    return jax.tree.map(
        lambda leaf: jnp.zeros_like(leaf, shape=(shards, *leaf.shape)).at[index].set(leaf), own
    )


def _of_all_shards(rows: jax.Array, table: Moments) -> Moments:
    count = table.rows.sum()
    share = 1 / jnp.where(count > 0, count, 1)
    if rows.dtype.itemsize == 1:
        mean = share * table.mean
        return Moments(count, mean, jnp.maximum(share * table.variance - mean**2, 0))
    mean = scale_rows(share * table.rows, table.mean).sum(axis=0)
    squares = table.variance + (table.mean - mean[None]) ** 2
    return Moments(count, mean, scale_rows(share * table.rows, squares).sum(axis=0))


def initial_observation_moments(space: Observations) -> Any:
    """For each part, `Moments` that leave vectors as they are and scale frames to [0, 1]."""

    def initial(part: Space) -> Moments:
        return Moments.initial(part.shape, 255.0 if isinstance(part, Box) and part.frames else 1.0)

    return jax.tree.map(initial, space)


def observation_encoder(
    space: Observations, running: PyTree, clip: bool, network: NetworkConfig = NetworkConfig()
) -> Callable[[Any], Any]:
    """The function from [row, ...] observations to a network's inputs, which have their form."""
    encoders = jax.tree.map(functools.partial(_encoder, clip, network), space, running)
    return lambda observation: jax.tree.map(operator.call, encoders, observation)


def _encoder(
    clip: bool, network: NetworkConfig, space: Space, running: Moments
) -> Callable[[jax.Array], jax.Array]:
    dtype = running.mean.dtype
    if isinstance(space, Discrete):
        return lambda observation: jax.nn.one_hot(observation, space.n, dtype=dtype)
    if isinstance(space, MultiDiscrete):
        sizes = np.ravel(space.nvec)
        choice = np.repeat(np.arange(len(sizes)), sizes)
        option = np.concatenate([np.arange(size) for size in sizes])
        return lambda rows: (rows.reshape(len(rows), -1)[:, choice] == option[None]).astype(dtype)
    # A pixel that hardly changes must not be amplified: its deviation counts as 4 grey levels.
    grey_level = 1.0 if space.frames else 1 / 255
    # Nor must the error with which a constant's mean is rounded.
    rounding = jnp.maximum(jnp.minimum(1e-5 * abs(running.mean), 1e-4), network.least_deviation)
    least, limit = (4 * grey_level, network.pixel_clip) if is_image(space) else (rounding, 10.0)
    limit = limit if clip else np.inf
    mean, scale = running.mean[None], jax.lax.rsqrt(jnp.maximum(running.variance, least**2))[None]
    return lambda observation: jnp.clip((observation - mean) * scale, -limit, limit)
