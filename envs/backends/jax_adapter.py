"""A user's own `JaxEnv`, or a function that returns one, named by its import path."""

import dataclasses
import importlib
import inspect
from typing import Any

from ..errors import InputError, UnknownKeyword
from ..interface import DeviceEnv, EnvConfig
from ..jax_env import JaxEnv, with_episode_boundaries


def has(path: str) -> bool:
    """Whether `my_file:NAME` names anything in that module, which has been imported."""
    return _found(path) is not None


def make(config: EnvConfig) -> DeviceEnv:
    path, env = config.name, _found(config.name)
    if callable(env):
        arguments = inspect.signature(env).parameters
        if not any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values()):
            for keyword in config.kwargs.keys() - arguments.keys():
                raise UnknownKeyword(keyword, arguments)
        env = env(**config.kwargs)
    elif config.kwargs:
        raise InputError(
            f"{path} takes no env.kwargs. Name a function that takes them and returns a JaxEnv."
        )
    if not isinstance(env, JaxEnv):
        raise InputError(
            f"{path} gives the type {type(env).__name__}. Name a shoal.envs.JaxEnv, a function "
            "that returns one, or the name under which the module registers its environment."
        )
    limit = config.max_episode_steps or env.max_episode_steps
    return with_episode_boundaries(dataclasses.replace(env, max_episode_steps=limit), path)


def _found(path: str) -> Any:
    module, _, name = path.rpartition(":")
    return getattr(importlib.import_module(module), name, None) if module else None
