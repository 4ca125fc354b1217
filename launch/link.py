"""Timing all-reduces with nothing between them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from .devices import replicate
from .schedule import REPLICATED, sharded, timed


def all_reduce_timer(mesh: Mesh, size: int) -> Callable[[int], float]:
    """A function from a count to the seconds that so many all-reduces of `size` bytes take."""

    def repeat(count: jax.Array, axis_name: str | None) -> Any:
        vector = jnp.zeros(max(size // 4, 1), jnp.float32)
        return jax.lax.fori_loop(0, count, lambda _, v: jax.lax.psum(v, axis_name), vector)[0]

    program = sharded(repeat, mesh, REPLICATED, REPLICATED)

    def seconds(count: int) -> float:
        one, more = replicate((np.int32(1), np.int32(1 + count)), mesh)
        timed(program, one)  # Compiles, and brings the ranks together.
        return max(timed(program, more)[1] - timed(program, one)[1], 0)

    return seconds
