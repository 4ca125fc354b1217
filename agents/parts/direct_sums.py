"""An all-reduce for CPU processes, with few round trips and few messages.

Shards meet in small groups, in each of which every shard sends to all the others at once. With
more shards than a group holds there are several levels: neighbours meet first, and then one shard
from each of several such groups.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

_LARGEST_GROUP = 8
# A level takes one exchange while its group's size x bytes is at most this. Above it, the extra
# bytes cost a fast network more than a second round trip does.
_ONE_EXCHANGE_BYTES = 2**18


class Exchange(NamedTuple):
    """One round trip, for one shard."""

    peers: int
    size: float
    """The bytes that go to each."""


def levels(shards: int) -> list[int]:
    """The size of each level's groups. A prime factor that is too large for one is a level too."""
    if shards <= _LARGEST_GROUP:
        return [shards]
    even_share = shards ** (1 / math.ceil(math.log2(shards) / math.log2(_LARGEST_GROUP)))
    divisors = [each for each in range(2, shards + 1) if shards % each == 0]
    small = [each for each in divisors if each <= _LARGEST_GROUP] or divisors[:1]
    group = min(small, key=lambda each: abs(math.log(each / even_share)))
    return [group] if group == shards else [group, *levels(shards // group)]


def direct_exchanges(shards: int, size: float) -> list[Exchange]:
    """Those that `direct_all_reduce` makes for a vector of `size` bytes."""
    exchanges = []
    for group in levels(shards):
        if _goes_whole(group, size):
            exchanges.append(Exchange(group - 1, size))
        else:
            size /= group
            exchanges += 2 * [Exchange(group - 1, size)]
    return exchanges


@functools.partial(jax.jit, static_argnums=1)
def direct_all_reduce(vector: jax.Array, axis_name: str) -> jax.Array:
    """The sum over shards, which is the same bit for bit on all of them.

    A short vector goes whole to a group's shards. Of a long one, each sums a slice, takes that to
    the next level, and hands it round afterwards. That sends no more bytes than a ring does.
    """

    def total(vector: jax.Array, remaining: list[np.ndarray]) -> jax.Array:
        if not remaining:
            return vector
        groups, *later = remaining
        size = groups.shape[1]
        if _goes_whole(size, vector.nbytes):
            return total(_gather(vector, axis_name, groups).sum(0, vector.dtype), later)
        slices = jnp.pad(vector, (0, -len(vector) % size)).reshape(size, -1)
        own = total(_exchange(slices, axis_name, groups).sum(0, vector.dtype), later)
        return _gather(own, axis_name, groups).ravel()[: len(vector)]

    return total(vector, _groups(axis_name))


def direct_all_gather(array: jax.Array, axis_name: str) -> jax.Array:
    """Every shard's array, as [shard, ...], with one exchange for each level."""
    gathered = array
    for groups in _groups(axis_name):
        gathered = _gather(gathered, axis_name, groups)
    return gathered.reshape(-1, *array.shape)


def _goes_whole(group: int, size: float) -> bool:
    return group * size <= _ONE_EXCHANGE_BYTES


def _groups(axis_name: str) -> list[np.ndarray]:
    """For each level, the shards' indices as [group, member]."""
    sizes = levels(shards := jax.lax.axis_size(axis_name))
    grid = np.arange(shards).reshape(sizes[::-1])
    return [np.moveaxis(grid, -1 - level, -1).reshape(-1, size) for level, size in enumerate(sizes)]


def _gather(array: jax.Array, axis_name: str, groups: np.ndarray) -> jax.Array:
    return _exchange(jnp.broadcast_to(array, (groups.shape[1], *array.shape)), axis_name, groups)


def _exchange(rows: jax.Array, axis_name: str, groups: np.ndarray) -> jax.Array:
    """Send row i to the group's member i, and get a row from each."""

    @custom_vmap
    def send(rows: jax.Array) -> jax.Array:
        return jax.lax.all_to_all(rows, axis_name, 0, 0, axis_index_groups=groups.tolist())

    @send.def_vmap  # JAX has no rule for an exchange within groups.
    def _(_: int, __: list[bool], rows: jax.Array) -> tuple[jax.Array, bool]:
        return _exchange(rows.swapaxes(0, 1), axis_name, groups).swapaxes(0, 1), True

    return send(rows)
