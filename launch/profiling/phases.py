"""How an update's time divides among its phases, which are its outermost `jax.named_scope`s.

The program that trains knows nothing of this. Each phase is cut out of a trace of the update and
compiled as a program of its own. `jax.profiler` would slow small networks tenfold.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
from jax.core import eval_jaxpr
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from ...agents import Agent
from ..layout import Layout
from .links import all_reduce_timer
from .stopwatch import Profile, timed
from .traffic import UncountedLoop, loop_counts, outermost_scope, traffic_of

_BRIEF_SECONDS, _BRIEF_REPEATS = 0.02, 5
_ROLLOUT = ("inference", "environment")


class _Phase(NamedTuple):
    name: str
    equations: list[JaxprEqn]
    inputs: list[Any]
    outputs: list[Any]
    program: Callable[[list[Any]], list[Any]]
    """Its values are every shard's own, stacked along a first axis."""


class PhaseTimer:
    """Pools all of a launch's measurements. Until there is one, time goes to the phase `whole`."""

    def __init__(self, agent: Agent, layout: Layout, whole: str) -> None:
        self._agent, self._layout, self._whole = agent, layout, whole
        self._seconds: Profile = collections.defaultdict(float)
        self._splits: dict[Hashable, tuple[Any, list[Any], list[_Phase]]] = {}
        self._called: set[Callable[..., Any]] = set()
        self._time_all_reduces: Callable[[int], float] | None = None

    def divide(self, seconds: float) -> Profile:
        """Divide a program's time as the measurements were divided."""
        parts = dict(self._seconds) or {self._whole: 1.0}
        if "inference" in parts:  # It was timed alone, and again within the environment's loop.
            parts["inference"] = min(parts["inference"], parts["environment"])
            parts["environment"] -= parts["inference"]
        total = sum(parts.values())
        return {name: seconds * part / total for name, part in parts.items()}

    def measure(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        axes: tuple[Any, ...],
        diagnostics: Mapping[str, Any],
        size: Hashable,
    ) -> None:
        """Time `function(*arguments)` phase by phase. It is compiled once for each `size`.

        `diagnostics` are a recent update's, and say how often its loops ran.
        """
        if size not in self._splits:
            self._splits[size] = _split(function, self._layout, arguments, axes)
        stack, variables, phases = self._splits[size]
        known = dict(zip(variables, stack(*arguments), strict=True))
        for phase in phases:
            inputs = [known[variable] for variable in phase.inputs]
            outputs, seconds = self._least_time(phase.program, inputs)
            known.update(zip(phase.outputs, outputs, strict=True))
            communication = min(self._communication_seconds(phase, diagnostics), seconds)
            self._seconds[phase.name] += seconds - communication
            if communication:
                self._seconds["communication"] += communication

    def measure_whole(self, name: str, program: Callable[[Any], Any], argument: Any) -> Any:
        """Time a jitted function as one phase of the same update, and return its result."""
        result, seconds = self._least_time(program, argument)
        self._seconds[name] += seconds
        return result

    def _least_time(self, program: Callable[..., Any], inputs: Any) -> tuple[Any, float]:
        if program not in self._called:
            # A program's first call compiles it or loads its kernels, and waits for the other ranks
            # to do so. That can take longer than running it.
            timed(program, inputs)
            self._called.add(program)
        outputs, seconds = timed(program, inputs)
        # Ranks must make the same calls, and would not agree on what is brief.
        if seconds < _BRIEF_SECONDS and not self._layout.mesh.is_multi_process:
            seconds = min(timed(program, inputs)[1] for _ in range(_BRIEF_REPEATS))
        return outputs, seconds

    def _communication_seconds(self, phase: _Phase, diagnostics: Mapping[str, Any]) -> float:
        """The time that as many all-reduces take alone, if they have the update's mean size."""
        try:
            count = int(traffic_of(phase.equations, loop_counts(self._agent, dict(diagnostics)))[0])
        except UncountedLoop:
            return 0.0
        if not (count and "all_reduces" in diagnostics):
            return 0.0
        if self._time_all_reduces is None:
            size = diagnostics["all_reduce_bytes"] / diagnostics["all_reduces"]
            self._time_all_reduces = all_reduce_timer(self._layout.mesh, int(size))
        return self._time_all_reduces(count)


def _split(
    function: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...], axes: tuple[Any, ...]
) -> tuple[Any, list[Any], list[_Phase]]:
    """A program that stacks the shards' arguments, their variables, and the phases."""
    traces: list[ClosedJaxpr] = []

    def stack(*arguments: Any) -> list[jax.Array]:
        traces.append(jax.make_jaxpr(function)(*arguments))
        return [leaf[None] for leaf in jax.tree.leaves(arguments)]

    stacking = layout.program(stack, axes, 0).lower(*arguments).compile()
    whole, phases = traces[0].jaxpr, []
    constants = dict(zip(whole.constvars, traces[0].consts, strict=True))
    needed_later = set(_variables(whole.outvars))
    for name, equations in reversed(_by_scope(whole.eqns)):
        made = dict.fromkeys(variable for each in equations for variable in each.outvars)
        used = _variables(variable for each in equations for variable in each.invars)
        inputs = [v for v in used if v not in made and v not in constants]
        outputs = [variable for variable in made if variable in needed_later]
        needed_later.update(inputs)
        part = whole.replace(
            constvars=[*constants, *inputs], invars=[], eqns=equations, outvars=outputs
        )
        on_shard = functools.partial(_run_stacked, part, list(constants.values()))
        like = [_stacked(layout, variable.aval) for variable in inputs]
        program = layout.program(on_shard, 0, 0).lower(like).compile()
        phases.insert(0, _Phase(name, equations, inputs, outputs, program))
    return stacking, whole.invars, phases


def _run_stacked(part: Any, constants: list[Any], inputs: list[jax.Array]) -> list[jax.Array]:
    outputs = eval_jaxpr(part, [*constants, *(value[0] for value in inputs)])
    return [value[None] for value in outputs]


def _stacked(layout: Layout, like: Any) -> jax.ShapeDtypeStruct:
    shape = jax.ShapeDtypeStruct((layout.mesh.size, *like.shape), like.dtype)
    return layout.like(shape, 0)


def _variables(atoms: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, Literal)))


def _by_scope(equations: list[JaxprEqn]) -> list[tuple[str, list[JaxprEqn]]]:
    """An equation outside every scope joins the update's phase before it, or else its first."""
    scopes = [outermost_scope(equation) for equation in equations]
    current = next((scope for scope in scopes if scope not in ("", *_ROLLOUT)), "update")
    names = []
    for scope in scopes:
        current = current if scope in ("", *_ROLLOUT) else scope
        names.append(scope or current)
    groups = itertools.groupby(zip(names, equations, strict=True), key=lambda pair: pair[0])
    return [(name, [equation for _, equation in pairs]) for name, pairs in groups]
