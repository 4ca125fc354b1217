"""Finding an environment by name. A back end is imported when it is first asked."""

import dataclasses
import importlib
from types import ModuleType

from .errors import InputError, describe
from .interface import Backend, Env, EnvConfig

BACKENDS: tuple[Backend, ...] = ("gymnax", "envpool", "gymnasium")
ATARI_SETTINGS = ("frame_size", "sticky_actions", "episodic_life", "clip_rewards")


def _adapter(backend: Backend) -> ModuleType:
    return importlib.import_module(f".backends.{backend}_adapter", __package__)


def env_names(backend: Backend) -> list[str]:
    """Every environment that a back end has."""
    return _adapter(backend).names()


def find_env(name: str, backend: Backend = "auto") -> tuple[Backend, str]:
    """The back end that has an environment, and its kind: atari, mujoco, minatar or classic.

    `my_module:MyEnv-v0` first imports `my_module`, which registers the environment.
    """
    module, _, task = name.rpartition(":")
    backends = BACKENDS if backend == "auto" else (backend,)
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(
                f"cannot import {module!r} for the environment {name!r} ({describe(error)}). "
                "The module must be installed or in the current folder, and must import cleanly."
            ) from error
        # Built-in tasks must not hide the user's, and only Gymnasium lets a name be taken over.
        backends = ("gymnasium", "gymnax") if backend == "auto" else backends
    for candidate in backends:
        if task in env_names(candidate):
            return candidate, _adapter(candidate).kind(task)
    if others := [other for other in BACKENDS if task in env_names(other)]:
        raise InputError(
            f"{backend} has no environment {task!r}, but {others[0]} has. "
            f"Use --env.backend={others[0]}."
        )
    known = [known for candidate in backends for known in env_names(candidate)]
    raise InputError.unknown("environment", task, known, "See `shoal list envs`.")


def other_processes_find(config: EnvConfig) -> bool:
    """Whether the name is enough, as it is not for what a script or a notebook has registered."""
    if module := config.name.rpartition(":")[0]:
        return module != "__main__"
    return _adapter(find_env(config.name, config.backend)[0]).is_built_in(config.name)


def make_env(config: EnvConfig) -> Env:
    """Build the environment that `config` names."""
    backend, kind = find_env(config.name, config.backend)
    for setting in ATARI_SETTINGS:
        if kind != "atari" and getattr(config, setting) != getattr(EnvConfig, setting):
            raise InputError(
                f"env.{setting} applies only to envpool's Atari games, such as Pong-v5, "
                f"and {config.name} is not one. Leave the setting out."
            )
    if config.action_mask and backend != "gymnasium":
        raise InputError(
            f"env.action_mask applies only to Gymnasium, and {config.name} is {backend}'s. Use "
            '--env.backend=gymnasium, or put the mask in a dict observation as "action_mask".'
        )
    task = config.name.rpartition(":")[2]
    try:
        return _adapter(backend).make(dataclasses.replace(config, name=task))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{backend} cannot build {config.name} ({describe(error)}). "
            "Mend that, or choose another environment or --env.backend."
        ) from error
