"""Drawing a rollout's random numbers all at once.

A draw costs about as much as a small network, and little more for many steps than for one. So
whatever a step makes from its key alone, such as an action's noise or the state after a reset, is
computed ahead. Agents and environments need not know, and the numbers are the same.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from ...envs.random_keys import is_key
from ..profiling.equations import inlined, read, run

_MOST_PER_ENV = 64
"""Numbers held for each step of an environment. A step that needs more draws its own."""


def separate(
    step: Callable[..., Any], num_envs: int, key: Any, *arguments: Any
) -> tuple[Callable[[Any], Any], Callable[..., Any]]:
    """`draw` and `finish`, such that `step(key, *arguments) == finish(draw(key), *arguments)`.

    Only the shapes of `key`, which is one array, and of `arguments` are read.
    """
    closed, shapes = jax.make_jaxpr(step, return_shape=True)(key, *arguments)
    whole, constants = inlined(closed)
    fixed, early, late = _by_need(whole)
    random = {whole.invars[0], *(variable for each in early for variable in each.outvars)}
    used = [*(variable for each in late for variable in each.invars), *whole.outvars]
    handed = list(dict.fromkeys(v for v in used if not isinstance(v, Literal) and v in random))
    kinds: list[Any] = [variable.aval for variable in handed]
    if sum(kind.size for kind in kinds) > _MOST_PER_ENV * num_envs:
        return lambda key: key, step

    def draw(key: Any) -> list[jax.Array]:
        known = run(whole, fixed + early, constants | {whole.invars[0]: key})
        return [jax.random.key_data(v) if is_key(v) else v for v in read(handed, known)]

    def finish(drawn: list[jax.Array], *arguments: Any) -> Any:
        drawn = [
            jax.random.wrap_key_data(value, dtype=kind.dtype) if is_key(kind) else value
            for value, kind in zip(drawn, kinds, strict=True)
        ]
        given = zip([*handed, *whole.invars[1:]], drawn + jax.tree.leaves(arguments), strict=True)
        known = run(whole, fixed + late, constants | dict(given))
        return jax.tree.unflatten(jax.tree.structure(shapes), read(whole.outvars, known))

    return draw, finish


def _by_need(whole: Jaxpr) -> tuple[list[JaxprEqn], ...]:
    """The equations that need no input, those that need only the first, and the rest."""
    groups: tuple[list[JaxprEqn], ...] = ([], [], [])
    need = {whole.invars[0]: 1} | dict.fromkeys(whole.invars[1:], 2)
    for equation in whole.eqns:
        needs = (need.get(v, 0) for v in equation.invars if not isinstance(v, Literal))
        group = 2 if equation.effects else max(needs, default=0)
        groups[group].append(equation)
        need.update(dict.fromkeys(equation.outvars, group))
    return groups
