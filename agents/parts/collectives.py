"""Sums over shards that mean the same under `shard_map`, `pmap`, `vmap` and no axis at all."""

import functools
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

Tree = TypeVar("Tree")
# A direct sum takes one exchange while shards x bytes is at most this. Above it, the extra bytes
# cost a fast network more than a second round trip does.
_ONE_EXCHANGE_BYTES = 2**18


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
    gather = _direct_all_gather if isinstance(axis_name, DirectAxis) else jax.lax.all_gather
    return gather(array, axis_name)


@functools.partial(jax.jit, static_argnums=1)
def direct_all_reduce(vector: jax.Array, axis_name: str) -> jax.Array:
    """A sum in one or two exchanges, in each of which every shard sends to all the others at once.

    A short vector goes whole to every shard. A long one takes a reduce-scatter and then an
    all-gather, which send no more bytes than a ring does.
    """
    shards = jax.lax.axis_size(axis_name)
    if direct_exchanges(shards, vector.nbytes) == 1:
        return _direct_all_gather(vector, axis_name).sum(axis=0, dtype=vector.dtype)
    slices = jnp.pad(vector, (0, -len(vector) % shards)).reshape(shards, -1)
    own_slice = jax.lax.all_to_all(slices, axis_name, 0, 0).sum(axis=0, dtype=vector.dtype)
    return _direct_all_gather(own_slice, axis_name).ravel()[: len(vector)]


def direct_exchanges(shards: int, size: float) -> int:
    """How many exchanges `direct_all_reduce` takes for a vector of `size` bytes."""
    return 1 if shards * size <= _ONE_EXCHANGE_BYTES else 2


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


def _direct_all_gather(array: jax.Array, axis_name: str) -> jax.Array:
    copies = jnp.broadcast_to(array, (jax.lax.axis_size(axis_name), *array.shape))
    return jax.lax.all_to_all(copies, axis_name, 0, 0)
