"""Sums over shards that mean the same under `shard_map`, `pmap`, `vmap` and no axis at all."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

Tree = TypeVar("Tree")


def all_sum(tree: Tree, axis_name: str | None) -> Tree:
    """Sum a pytree over shards with one all-reduce of one flat vector."""
    if axis_name is None:
        return tree
    flat, unravel = ravel_pytree(tree)
    return unravel(jax.lax.psum(flat, axis_name))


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
