"""A user's own `JaxEnv`, or a function that returns one."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..interface import DeviceEnv, EnvConfig
from ..jax_env import JaxEnv, with_episode_boundaries
from ..parameters import numbers_among
from ..spaces import require_usable_mask
from .adapting.objects import call_with, find_object
from .adapting.wrapping import wrapped


def make(config: EnvConfig) -> DeviceEnv:
    """Its parameters are the numbers that its function takes."""

    def rebuilt(values: Mapping[str, Any]) -> DeviceEnv:
        return _build(dataclasses.replace(config, kwargs={**config.kwargs, **values}))

    built, function = _build(config), find_object(config.name)
    arguments = inspect.signature(function).parameters if callable(function) else {}
    values = {name: each.default for name, each in arguments.items()} | dict(config.kwargs)
    return dataclasses.replace(built, parameters=numbers_among(values), rebuilt=rebuilt)


def _build(config: EnvConfig) -> DeviceEnv:
    path, env = config.name, find_object(config.name)
    if callable(env):
        env = call_with(env, config.kwargs)
    elif config.kwargs:
        raise InputError(
            f"{path} takes no env.kwargs. Name a function that takes them and returns a JaxEnv."
        )
    if not isinstance(env, JaxEnv):
        raise InputError(
            f"{path} gives the type {type(env).__name__}, and not a shoal.envs.JaxEnv. "
            "Leave out --env.backend."
        )
    env = wrapped(env, config, "jax", JaxEnv)
    limit = config.max_episode_steps or env.max_episode_steps
    built = with_episode_boundaries(dataclasses.replace(env, max_episode_steps=limit), path)
    if config.space_rules >= 3:
        require_usable_mask(built.observation_space, built.action_space, path)
    return built


def settings_of(env: JaxEnv) -> dict[str, Any] | None:
    """It is made of functions, which no config can hold."""
    return None
