"""The conjugate-gradient method (Hestenes and Stiefel 1952), with a preconditioner if given one."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from ..types import Params

LinearMap = Callable[[Params], Params]


class Solution(NamedTuple):
    """An approximate solution of Ax = b."""

    x: Params
    residual: jax.Array
    """The norm of b - Ax over that of b, by CG's own recurrence."""
    steps: jax.Array
    """The number of products with A that were taken."""


def conjugate_gradient(
    product: LinearMap,
    b: Params,
    *,
    max_steps: int = 10,
    tolerance: ArrayLike = 1e-6,
    preconditioner: LinearMap | None = None,
) -> Solution:
    """Solve Ax = b from x = 0, for symmetric positive-definite A given as `product(v) = Av`.

    `b` is any pytree. The loop ends after `max_steps`, at a relative residual of `tolerance`,
    or at a direction with no positive curvature. It holds one `product` and no communication
    of its own: across shards, `b` and what `product` returns are replicated.

    `preconditioner(v)` multiplies by a symmetric positive-definite matrix. The nearer that is to
    the inverse of A, the fewer steps are needed. The solution does not depend on it.

    >>> a = jnp.array([[2.0, 0.0], [0.0, 4.0]])
    >>> conjugate_gradient(lambda v: a @ v, jnp.array([2.0, 2.0])).x.round(4)
    Array([1. , 0.5], dtype=float32)
    """

    def of_one(function: LinearMap) -> LinearMap:
        return lambda vectors: {"only": function(vectors["only"])}

    return conjugate_gradients(
        of_one(product),
        {"only": b},
        max_steps=max_steps,
        tolerance=tolerance,
        preconditioner=preconditioner and of_one(preconditioner),
    )["only"]


def conjugate_gradients(
    product: LinearMap,
    bs: dict[str, Params],
    *,
    max_steps: int,
    tolerance: ArrayLike,
    preconditioner: LinearMap | None = None,
) -> dict[str, Solution]:
    """Solve independent systems side by side, so that their products can share an all-reduce.

    `product` and `preconditioner` map a dict with a vector for each system to another. Each
    system takes the steps that it would take alone.
    """
    flat = {name: ravel_pytree(b) for name, b in bs.items()}

    def apply(function: LinearMap, vectors: dict[str, jax.Array]) -> dict[str, jax.Array]:
        results = function({name: unravel(vectors[name]) for name, (_, unravel) in flat.items()})
        return {name: ravel_pytree(results[name])[0] for name in bs}

    def unsolved(loop: tuple[dict[str, _System], jax.Array]) -> jax.Array:
        systems, steps = loop
        return (steps < max_steps) & jnp.any(jnp.array([s.unsolved for s in systems.values()]))

    def step(loop: tuple[dict[str, _System], jax.Array]) -> tuple[dict[str, _System], jax.Array]:
        systems, steps = loop
        residuals = {name: system.residual for name, system in systems.items()}
        preconditioned = apply(preconditioner, residuals) if preconditioner else residuals
        systems = {name: systems[name].with_next_direction(preconditioned[name]) for name in bs}
        products = apply(product, {name: system.direction for name, system in systems.items()})
        return {name: systems[name].after_step(products[name], tolerance) for name in bs}, steps + 1

    systems = {name: _System.start(b) for name, (b, _) in flat.items()}
    # Each value is made from b, so that under `shard_map` it varies over shards if b does.
    no_steps = jnp.zeros_like(sum(system.scale for system in systems.values()), int)
    systems, steps = jax.lax.while_loop(unsolved, step, (systems, no_steps))
    return {
        name: Solution(flat[name][1](system.x * system.scale), system.relative_residual(), steps)
        for name, system in systems.items()
    }


class _System(NamedTuple):
    """Where CG stands on Ax = b / scale. The scale keeps squares from under- or overflowing."""

    x: jax.Array
    residual: jax.Array
    direction: jax.Array
    alignment: jax.Array
    """r'z: the residual times the preconditioned residual, when the direction was chosen."""
    scale: jax.Array
    first_square: jax.Array
    unsolved: jax.Array

    @staticmethod
    def start(b: jax.Array) -> "_System":
        scale = jnp.abs(b).max()
        residual, zeros = b / jnp.where(scale > 0, scale, 1), jnp.zeros_like(b)
        square = _dot(residual, residual)
        return _System(zeros, residual, zeros, jnp.ones_like(scale), scale, square, square > 0)

    def with_next_direction(self, preconditioned: jax.Array) -> "_System":
        """From the preconditioned residual, the direction that is conjugate to all earlier ones."""
        alignment = _dot(self.residual, preconditioned)
        direction = preconditioned + alignment / self.alignment * self.direction
        return self._replace(direction=jnp.where(self.unsolved, direction, 0), alignment=alignment)

    def after_step(self, product: jax.Array, tolerance: ArrayLike) -> "_System":
        """Go to the minimum along the direction, whose product with A is `product`."""
        curvature = _dot(self.direction, product)
        length = jnp.where(curvature > 0, self.alignment / curvature, 0)
        x, residual = self.x + length * self.direction, self.residual - length * product
        far = _dot(residual, residual) > jnp.square(tolerance) * self.first_square
        return self._replace(x=x, residual=residual, unsolved=far & (curvature > 0))

    def relative_residual(self) -> jax.Array:
        first = jnp.where(self.first_square > 0, self.first_square, 1)
        return jnp.sqrt(_dot(self.residual, self.residual) / first)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.vdot(a, b, precision="highest")
