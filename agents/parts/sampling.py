"""Choosing rows of a [time, env] batch in a way that does not depend on how it is sharded.

Rows are drawn within each environment's column, with a key made from that environment's global
index. They are returned as indices into the batch flattened to [time * env].
"""

from typing import TypeVar

import jax
import jax.numpy as jnp

from ...envs import InputError
from ..types import PRNGKey

Tree = TypeVar("Tree")


def first_env_of_shard(num_envs: int, axis_name: str | None) -> jax.Array | int:
    """In a program whose shards each have `num_envs`, the global index of this one's first."""
    return 0 if axis_name is None else jax.lax.axis_index(axis_name) * num_envs


def env_keys(key: PRNGKey, num_envs: int, axis_name: str | None) -> jax.Array:
    """A key for each of this shard's `num_envs` environments."""
    first = first_env_of_shard(num_envs, axis_name)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(num_envs))


def strided_rows(
    key: PRNGKey, shape: tuple[int, int], stride: int, axis_name: str | None
) -> jax.Array:
    """Every `stride`th row of each column, from a random start."""
    times = jnp.arange(0, shape[0], stride)[None]
    return _rotate(key, times, shape, axis_name).ravel()


def minibatch_rows(
    key: PRNGKey, shape: tuple[int, int], epochs: int, minibatches: int, axis_name: str | None
) -> jax.Array:
    """Shuffle a batch into minibatches that hold the same rows on any number of shards.

    Args:
        key: The same on every shard.
        shape: (time, this shard's environments), of a batch that `flatten` has made into rows.
        epochs: The number of passes, each of which holds every row once.
        minibatches: The number in a pass. It must divide the time.
        axis_name: That of the shards, if there are any.

    Returns:
        [epochs * minibatches, row] indices, for `take`.

    >>> minibatch_rows(jax.random.key(0), (8, 2), 3, 4, None).shape
    (12, 4)
    """
    order_key, rotation_key = jax.random.split(key)
    times = jnp.broadcast_to(jnp.arange(shape[0]), (epochs, shape[0]))
    times = jax.random.permutation(order_key, times, axis=1, independent=True)
    return _rotate(rotation_key, times, shape, axis_name).reshape(epochs * minibatches, -1)


def require_whole_minibatches(setting: str, minibatches: int, rollout_length: int) -> None:
    if rollout_length % minibatches:
        raise InputError(
            f"agent.{setting} ({minibatches}) must divide agent.rollout_length "
            f"({rollout_length}), as each takes an equal part of every rollout. Change either."
        )


def flatten(tree: Tree) -> Tree:
    """Make [time, env, ...] leaves into [time * env, ...] ones."""
    return jax.tree.map(lambda leaf: jnp.reshape(leaf, (-1, *leaf.shape[2:])), tree)


def take(tree: Tree, rows: jax.Array) -> Tree:
    """The given rows of every leaf."""
    return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"), tree)


def _rotate(
    key: PRNGKey, times: jax.Array, shape: tuple[int, int], axis_name: str | None
) -> jax.Array:
    """Turn [draw, k] times into [draw, k, env] rows, each column shifted by its own offset."""
    length, num_envs = shape
    offset = jax.vmap(lambda k: jax.random.randint(k, (len(times), 1), 0, length), out_axes=2)(
        env_keys(key, num_envs, axis_name)
    )
    return (times[:, :, None] + offset) % length * num_envs + jnp.arange(num_envs)[None, None]
