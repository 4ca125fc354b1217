"""The conjugate-gradient method (Hestenes and Stiefel 1952)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike


class Solution(NamedTuple):
    x: Any
    residual: jax.Array
    """|b - Ax| / |b|, by CG's own recurrence."""
    steps: jax.Array
    """The number of products with A that were taken."""


def conjugate_gradient(
    product: Callable[[Any], Any], b: Any, *, max_steps: int = 10, tolerance: ArrayLike = 1e-6
) -> Solution:
    """Solve Ax = b from x = 0, for symmetric positive-definite A given as `product(v) = Av`.

    `b` is any pytree. The loop ends after `max_steps`, at a relative residual of `tolerance`,
    or at a direction with no positive curvature. It holds one `product` and no communication
    of its own: across shards, `b` and what `product` returns are replicated.

    >>> a = jnp.array([[2.0, 0.0], [0.0, 4.0]])
    >>> conjugate_gradient(lambda v: a @ v, jnp.array([2.0, 2.0])).x.round(4)
    Array([1. , 0.5], dtype=float32)
    """
    flat, unravel = ravel_pytree(b)
    # Solving for b over its largest element keeps squares from under- or overflowing.
    largest = jnp.abs(flat).max()
    flat = flat / jnp.where(largest > 0, largest, 1)
    initial = _dot(flat, flat)

    def unsolved(loop: tuple[jax.Array, ...]) -> jax.Array:
        _, _, _, squared, steps, curved = loop
        return (steps < max_steps) & (squared > jnp.square(tolerance) * initial) & curved

    def step(loop: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        x, residual, direction, squared, steps, _ = loop
        image, _ = ravel_pytree(product(unravel(direction)))
        curvature = _dot(direction, image)
        length = jnp.where(curvature > 0, squared / curvature, 0)
        x, residual = x + length * direction, residual - length * image
        new_squared = _dot(residual, residual)
        direction = residual + new_squared / squared * direction
        return x, residual, direction, new_squared, steps + 1, curvature > 0

    # Each value is made from b, so that under `shard_map` it varies over shards if b does.
    start = (jnp.zeros_like(flat), flat, flat, initial, jnp.zeros_like(initial, int), initial > 0)
    x, _, _, squared, steps, _ = jax.lax.while_loop(unsolved, step, start)
    residual = jnp.sqrt(squared / jnp.where(initial > 0, initial, 1))
    return Solution(unravel(x * largest), residual, steps)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.vdot(a, b, precision="highest")
