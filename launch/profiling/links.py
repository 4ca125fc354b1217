"""Timing all-reduces."""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ...agents.parts import all_sum
from ..layout import Layout
from ..mesh import axis_for_sums, replicate
from .stopwatch import timed

_WORK = 1024, 64  # A batch and a layer's width: about half a millisecond on a core.
_COUNT, _REPEATS = 40, 9


def all_reduce_timer(mesh: Mesh, size: int, axis_name: str | None = None) -> Callable[[int], float]:
    """A function from a count to the seconds that so many all-reduces of `size` bytes take.

    `axis_name` chooses how `all_sum` sums. By default, it sums as a run on this mesh does.
    """
    axis_name = axis_name or axis_for_sums(mesh)

    def repeat(count: jax.Array) -> Any:
        vector = jnp.zeros(max(size // 4, 1), jnp.float32)
        return jax.lax.fori_loop(0, count, lambda _, v: all_sum(v, axis_name), vector)[0]

    program = Layout(mesh).program(repeat, None, None)

    def seconds(count: int) -> float:
        one, more = replicate((np.int32(1), np.int32(1 + count)), mesh)
        timed(program, one)  # Compiles, and brings the ranks together.
        return max(timed(program, more)[1] - timed(program, one)[1], 0)

    return seconds


def all_reduce_amid_work(mesh: Mesh) -> float:
    """The seconds that a small all-reduce adds to a loop that computes, as an update does.

    Shards then drift apart and have to be woken, which costs several times the message itself.
    """

    def loop(reduces: bool, batch: jax.Array) -> jax.Array:
        def step(_: Any, weights: jax.Array) -> jax.Array:
            weights = jnp.tanh(batch @ weights).T @ batch
            return all_sum(weights, axis_for_sums(mesh)) if reduces else weights

        return jax.lax.fori_loop(0, _COUNT, step, batch[: _WORK[1]])[0, 0]

    batch = replicate(np.zeros(_WORK, np.float32), mesh)
    together, apart = (
        Layout(mesh).program(functools.partial(loop, reduces), None, None)
        for reduces in (True, False)
    )
    added = [timed(together, batch)[1] - timed(apart, batch)[1] for _ in range(_REPEATS)]
    return max(statistics.median(added), 0) / _COUNT
