"""Giving each of a gymnax environment's keywords its whole effect, or refusing it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..interface import DeviceEnv
from ..jax_env import program_hash

# gymnax keeps these as parameters of their own, and does not compute them again.
_DERIVED: dict[str, dict[str, Callable[[Any], float]]] = {
    "gymnax.environments.classic_control.cartpole": {
        "total_mass": lambda params: params.masscart + params.masspole,
        "polemass_length": lambda params: params.masspole * params.length,
    },
}


def without_derived(params: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the parameters' fields that do not follow from the others."""
    return {
        name: value
        for name, value in fields.items()
        if name not in _rules(params) or not np.isclose(value, _rules(params)[name](params))
    }


def _rules(params: Any) -> dict[str, Callable[[Any], float]]:
    modules = (cls.__module__ for cls in type(params).__mro__)
    return next((_DERIVED[module] for module in modules if module in _DERIVED), {})


def with_changes(params: Any, changes: Mapping[str, Any]) -> Any:
    """A parameter that follows from others follows them, unless it is given itself."""
    changed = params.replace(**changes)
    derived = {
        name: rule(changed)
        for name, rule in _rules(params).items()
        if name not in changes and rule(changed) != rule(params)
    }
    return changed.replace(**derived)


def with_traced_changes(params: Any, changes: Mapping[str, Any]) -> Any:
    """The same for values that cannot be compared. What followed from others goes on doing so."""
    changed, independent = params.replace(**changes), without_derived(params, vars(params))
    rules = _rules(params).items()
    return changed.replace(
        **{name: rule(changed) for name, rule in rules if name not in independent}
    )


def require_effects(
    env: DeviceEnv, params: Any, changes: Mapping[str, Any], build: Callable[[Any], DeviceEnv]
) -> None:
    """`env` is what `build` gives for the `params` with their `changes`."""
    moved = [name for name in changes if not np.array_equal(changes[name], getattr(params, name))]
    whole = _behaviour(env) if moved else None
    for name in moved:
        others = {key: value for key, value in changes.items() if key != name}
        try:
            without = build(with_changes(params, others))
        except Exception:  # The others need it.
            continue
        if _behaviour(without) == whole:
            raise InputError(
                f"env.kwargs.{name} has no effect on {env.name}, whose steps do not read that "
                "parameter. Leave it out."
            )


def _behaviour(env: DeviceEnv) -> tuple[str, str]:
    return program_hash(env), repr((env.observation_space, env.action_space))
