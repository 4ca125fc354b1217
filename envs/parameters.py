"""Changing an environment as it runs: a parameter on the device, or an attribute on the host."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from .errors import InputError
from .interface import DeviceEnv, Env, EnvBatch, HostEnv

AnyEnv = TypeVar("AnyEnv", DeviceEnv, HostEnv, Env)


def numbers_among(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in values.items() if isinstance(v, int | float | np.ndarray | jax.Array)}


def with_inputs(env: AnyEnv) -> AnyEnv:
    """With the `inputs` of its programs: the parameters that can be traced, and that it reads."""
    if not isinstance(env, DeviceEnv):
        return env

    def those_read(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        program = jax.make_jaxpr(lambda values: first_step(with_parameters(env, values)))(values)
        _, used = dce_jaxpr(program.jaxpr, [True] * len(program.jaxpr.outvars))
        return {k: values[k] for k, is_used in zip(sorted(values), used, strict=True) if is_used}

    def first_step(env: DeviceEnv) -> Any:
        state, observation = env.reset(key := jax.random.key(0))
        action = jnp.zeros(env.action_space.shape, env.action_space.dtype)
        return state, observation, env.step_with_info(state, action, key)

    arrays, inputs = {k: np.asarray(v, jnp.result_type(v)) for k, v in env.parameters.items()}, {}
    with contextlib.suppress(Exception):
        return dataclasses.replace(env, inputs=those_read(arrays))
    for name, value in arrays.items():  # Some are needed as Python's numbers.
        with contextlib.suppress(Exception):
            inputs |= those_read({name: value})
    return dataclasses.replace(env, inputs=inputs)


def with_parameters(env: AnyEnv, values: Mapping[str, Any]) -> AnyEnv:
    """The environment with other values. On the device they may be traced."""
    if not values:
        return env
    if isinstance(env, DeviceEnv):
        assert env.rebuilt
        return env.rebuilt(values)

    def changing(open_batch: Callable[..., EnvBatch]) -> Callable[..., EnvBatch]:
        def open_changed(*arguments: Any) -> EnvBatch:
            with contextlib.ExitStack() as on_failure:
                batch = on_failure.enter_context(contextlib.closing(open_batch(*arguments)))
                batch.change(values)
                on_failure.pop_all()
            return batch

        return open_changed

    return dataclasses.replace(
        env,
        open=changing(env.open),
        open_to_evaluate=env.open_to_evaluate and changing(env.open_to_evaluate),
        open_to_render=env.open_to_render and changing(env.open_to_render),
    )


def require_changeable(env: Env, name: str, value: Any) -> None:
    """For an environment that has come from `with_inputs`."""
    if isinstance(env, HostEnv):
        if not env.attributes:
            raise InputError(
                f"{env.name} cannot be changed as it runs, as envpool fixes its settings. "
                "Use --env.backend=gymnasium or gymnax."
            )
        if name not in env.attributes:
            raise InputError.unknown(f"attribute of {env.name}", name, env.attributes, "")
        return
    traced = env.inputs
    if name in env.parameters and name not in traced:
        raise InputError(
            f"{env.name}'s {name} cannot change: either its steps never read it, or they need it "
            "for a shape or an `if`. Use it only in arithmetic with JAX."
        )
    if name not in traced:
        see = f"Those that can change are {', '.join(traced) or '(none)'}."
        raise InputError.unknown(f"parameter of {env.name}", name, traced, see)
    given, like = np.asarray(value), traced[name]
    if given.shape != like.shape or not np.can_cast(given.dtype, like.dtype, "same_kind"):
        raise InputError(
            f"{env.name}'s {name} is {like.dtype}{list(like.shape) or ''}, and cannot become "
            f"{value!r:.40}. Give it such a value, or give it a float from the start."
        )
