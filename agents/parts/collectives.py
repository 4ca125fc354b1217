"""Sums over shards that mean the same under `shard_map`, `pmap`, `vmap` and no axis at all."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from .direct_sums import direct_all_gather, direct_all_reduce

Tree = TypeVar("Tree")


class DirectAxis(str):
    """The name of an axis whose sums are to be taken by `direct_all_reduce`, and not by `psum`.

    Between CPU processes `psum` goes round a ring, which takes 2 (n - 1) round trips on n shards.
    `shard_map` cannot tell that a direct sum is alike on all shards, so it needs `check_vma=False`.
    """


def all_sum(tree: Tree, axis_name: str | None) -> Tree:
    """Sum a pytree over shards with one all-reduce of one flat vector."""
    if axis_name is None:
        return tree
    flat, unravel = ravel_pytree(tree)
    all_reduce = direct_all_reduce if isinstance(axis_name, DirectAxis) else jax.lax.psum
    return unravel(all_reduce(flat, axis_name))


def all_gather(array: jax.Array, axis_name: str) -> jax.Array:
    """Every shard's array, as [shard, ...]."""
    gather = direct_all_gather if isinstance(axis_name, DirectAxis) else jax.lax.all_gather
    return gather(array, axis_name)


def all_mean(sums: Tree, count: jax.Array, axis_name: str | None) -> Tree:
    """Divide the total of every shard's `sums` by the total of their counts; 0 if that is 0."""
    sums, count = all_sum((sums, count), axis_name)
    return jax.tree.map(lambda total: total / jnp.where(count > 0, count, 1), sums)


def after(earlier: jax.Array, tree: Tree, axis_name: str | None) -> Tree:
    """Make the floats of `tree` wait for the scalar `earlier`, without changing them.

    On CPUs, XLA runs independent loops at once and pairs the devices' all-reduces by their order
    of arrival, which can mix up two loops' buffers. So a loop that communicates must depend on
    every earlier all-reduce. An `optimization_barrier` is gone before the program runs.
    """
    if axis_name is None:
        return tree
    zero = 0 * jnp.nan_to_num(earlier)  # XLA keeps this product, as it is not 0 for every float.
    return jax.tree.map(lambda leaf: leaf + zero, tree)


def varying(tree: Tree, axis_name: str | None) -> Tree:
    """Mark replicated values as this shard's own, so that derivatives in them stay local.

    Otherwise `shard_map` sums a replicated input's gradient over shards by itself, and `pmap`
    and `vmap` do not, so no one way to average would be right under all three.
    """
    if axis_name not in jax.sharding.get_abstract_mesh().manual_axes:
        return tree

    def mark(leaf: jax.Array) -> jax.Array:
        if axis_name in jax.typeof(leaf).manual_axis_type.varying:
            return leaf
        return jax.lax.pcast(leaf, axis_name, to="varying")

    return jax.tree.map(mark, tree)


def agreed(flag: jax.Array, axis_name: str | None) -> jax.Array:
    """A flag that every shard is known to have alike, in a form that `shard_map` can see is so.

    Only a `shard_map` that checks this pays an all-reduce for it.
    """
    kind = jax.typeof(flag).manual_axis_type
    return jax.lax.pmin(flag.astype(int), axis_name) > 0 if axis_name in kind.varying else flag
