"""Counting an update's all-reduces, by reading its traced program."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from ...agents import Agent, Diagnostics

_ALL_REDUCES = ("psum", "pmax", "pmin")
_DIRECT_ALL_REDUCE = "direct_all_reduce"  # A jitted function, which a trace shows by its name.


class Traffic(NamedTuple):
    all_reduces: Any
    size: Any
    """The bytes that one shard gives to them."""


class UncountedLoop(Exception):
    """An all-reduce is in a conditional, or in a loop whose passes the agent does not report."""


def with_traffic(learn: Callable[..., Any], agent: Agent) -> Callable[..., Any]:
    """Have an update add `all_reduces` and `all_reduce_bytes` to its diagnostics, if it can."""

    def counted(*arguments: Any) -> tuple[Any, Diagnostics]:
        program = jax.jit(learn)  # So that calling it and reading it share one trace.
        state, diagnostics = program(*arguments)
        equations = program.trace(*arguments).jaxpr.eqns
        try:
            count, size = traffic_of(equations, loop_counts(agent, diagnostics))
        except UncountedLoop:
            return state, diagnostics
        figures = {"all_reduces": jnp.asarray(count), "all_reduce_bytes": jnp.asarray(size, float)}
        return state, diagnostics | figures

    return counted


def loop_counts(agent: Agent, diagnostics: Diagnostics) -> Mapping[str, Any]:
    """Empty if the agent reports none, or if its update has been replaced by another."""
    try:
        return agent.loop_counts(diagnostics) if agent.loop_counts else {}
    except KeyError:
        return {}


def traffic_of(equations: list[JaxprEqn], passes: Mapping[str, Any], scope: str = "") -> Traffic:
    """`passes` has, for each outermost scope, how often the `while_loop` in it runs."""
    count, size = 0, 0.0
    for equation in equations:
        is_direct = equation.params.get("name") == _DIRECT_ALL_REDUCE
        if is_direct or equation.primitive.name.startswith(_ALL_REDUCES):
            arrays: list[Any] = [variable.aval for variable in equation.invars]
            count += 1
            size += sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
            continue
        own_scope = scope or outermost_scope(equation)
        inner = [traffic_of(program.eqns, passes, own_scope) for program in _programs_in(equation)]
        inner = [each for each in inner if not isinstance(each[0], int) or each[0]]
        if inner:
            repeats = _repeats(equation, passes.get(own_scope))
            count += repeats * sum(each.all_reduces for each in inner)
            size += repeats * sum(each.size for each in inner)
    return Traffic(count, size)


def outermost_scope(equation: JaxprEqn) -> str:
    """The name of the outermost `jax.named_scope` around an equation, or nothing."""
    name = str(equation.source_info.name_stack).partition("/")[0]
    return name if name.isidentifier() else ""  # Transformations add names such as jvp().


def _repeats(equation: JaxprEqn, passes: Any) -> Any:
    name = equation.primitive.name
    if name == "cond" or (name == "while" and passes is None):
        raise UncountedLoop
    return passes if name == "while" else equation.params.get("length", 1)


def _programs_in(equation: JaxprEqn) -> Iterator[Jaxpr | ClosedJaxpr]:
    for value in equation.params.values():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, Jaxpr | ClosedJaxpr):
                yield item
