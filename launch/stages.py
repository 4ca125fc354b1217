"""Timing the parts of one compiled program, by having it stop early.

A program's outermost `jax.named_scope`s are its stages. Run up to each in turn, it gives their
times with nothing more to compile. JAX's tracer would slow small networks tenfold.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn

from .profiling.equations import Known, read, run

ALL = 2**30
"""More stages than any program has."""


def first_stages(function: Callable[[], Any], count: jax.Array) -> tuple[Any, list[str]]:
    """`function()`, or zeros if `count` stops it before its end; and the names of its stages."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    whole, stages = closed.jaxpr, _stages(closed.jaxpr)

    def nothing() -> list[jax.Array]:
        return [jnp.zeros(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(shapes)]

    # Nested, so that what one stage hands to the next is an operand, and is not copied.
    def go_on(index: int, known: Known) -> list[jax.Array]:
        if index == len(stages):
            return read(whole.outvars, known)
        return jax.lax.cond(
            count > index, lambda: go_on(index + 1, run(whole, stages[index][1], known)), nothing
        )

    results = go_on(0, dict(zip(whole.constvars, closed.consts, strict=True)))
    return jax.tree.unflatten(jax.tree.structure(shapes), results), [name for name, _ in stages]


def _stages(jaxpr: Jaxpr) -> list[tuple[str, list[JaxprEqn]]]:
    """An equation outside every scope joins the stage before it, or else the first."""
    scopes = [str(equation.source_info.name_stack).partition("/")[0] for equation in jaxpr.eqns]
    scopes = [scope if scope.isidentifier() else "" for scope in scopes]  # Not jvp(), or the like.
    first = next(filter(None, scopes), "update")
    names = itertools.accumulate(scopes, lambda last, scope: scope or last, initial=first)
    named = zip(itertools.islice(names, 1, None), jaxpr.eqns, strict=True)
    groups = itertools.groupby(named, key=lambda pair: pair[0])
    return [(name, [equation for _, equation in pairs]) for name, pairs in groups]
