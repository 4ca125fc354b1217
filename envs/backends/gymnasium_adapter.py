"""Gymnasium: any environment, in this process or in spawned ones."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import gymnasium.envs
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import SyncVectorEnv

from ..errors import warn_once
from ..hangs import HangDetector
from ..interface import EnvConfig, HostEnv
from ..spaces import ACTION_MASK, Actions, Box, Composite, option_counts
from .adapting.objects import find_object
from .adapting.space_conversion import convert_spaces
from .adapting.vector_batch import VectorBatch
from .adapting.vector_info import VectorInfo
from .adapting.wrapping import wrapped
from .for_gymnasium import objects
from .for_gymnasium.action_masks import MaskInObservation, offers_mask
from .for_gymnasium.global_generators import (
    WithOwnGenerators,
    seed_global_generators,
    watching_global_generators,
)
from .for_gymnasium.workers import Build, spawn_workers
from .for_gymnasium.wrappers import CheckedInterface, CheckedObservations, with_checked_interface

# A round trip to a worker costs a few hundred microseconds, so quicker steps stay in process.
_SLOW_STEP_SECONDS = 1e-3
_TRIAL_STEPS = 8


def names() -> list[str]:
    return list(gymnasium.registry)


def kind(name: str) -> str:
    entry_point = str(gymnasium.spec(name).entry_point)
    return "mujoco" if entry_point.startswith("gymnasium.envs.mujoco") else "classic"


def is_built_in(name: str) -> bool:
    return f'"{name}"' in inspect.getsource(gymnasium.envs)  # Where it registers its own.


def keywords(name: str) -> set[str]:
    """The constructor's. If its simulator is not installed, those that the registry gives it."""
    creator = gymnasium.spec(name).entry_point
    try:
        function: Any = load_env_creator(creator) if isinstance(creator, str) else creator
    except (ImportError, gymnasium.error.Error):
        alike = (spec for spec in gymnasium.registry.values() if spec.entry_point == creator)
        return {key for spec in alike for key in spec.kwargs}
    return set(inspect.signature(function).parameters)


def require_can_run(name: str) -> None:
    """Raise what `make` would for a missing simulator or for spaces that are not supported."""
    _build(gymnasium.spec(name), EnvConfig(name)).close()


def settings_of(env: gymnasium.Env) -> dict[str, Any] | None:
    """Those that build an instance again. One of Gymnasium's own keeps its name, for its preset."""
    settings, spec = objects.instance_settings(env), env.unwrapped.spec
    if settings and spec and is_built_in(spec.id) and "max_episode_steps" in settings:
        return settings | {"name": spec.id}
    if not settings and objects.taken_apart(env)[2]:
        return {"wrappers": []}  # It has its own, and must not get a run's as well.
    return settings


def make(config: EnvConfig) -> HostEnv:
    """Try one instance for a few steps, which shows most mistakes and how it is best run."""
    hangs = HangDetector(config.name, config.timeout)
    return hangs.run_and_poll(lambda: _make(config, hangs))


def _make(config: EnvConfig, hangs: HangDetector) -> HostEnv:
    source = find_object(config.name)
    build = functools.partial(
        _build, gymnasium.spec(config.name) if source is None else source, config
    )

    def as_batch(vector: Any, seeds: Sequence[int]) -> VectorBatch:
        return VectorBatch(env, vector, VectorInfo(config, len(seeds)), seeds)

    def open_here(builds: Sequence[Build]) -> SyncVectorEnv:
        return hangs.call("the constructor", _in_this_process, builds)

    def open_batch(seeds: Sequence[int], cores: int, **more: Any) -> VectorBatch:
        builds: list[Build] = [functools.partial(build, **more)] * len(seeds)
        apart = spawn and not more  # Only this process can show a picture.
        if apart or draws_globally:
            builds = [functools.partial(WithOwnGenerators, builds[0], int(seed)) for seed in seeds]
        else:  # In case it draws from them only now and then.
            seed_global_generators(int(seeds[0]))
        if apart:
            return as_batch(hangs.call("spawning", spawn_workers, builds, spaces), seeds)
        return as_batch(open_here(builds), seeds)

    with watching_global_generators() as were_used, contextlib.ExitStack() as opened:
        sample = open_here([build])
        opened.callback(hangs.call, "close()", sample.close)
        spaces = sample.single_observation_space, sample.single_action_space
        env = HostEnv(config.name, *convert_spaces(*spaces, config), open_batch, hangs=hangs)
        if not (isinstance(env.observation_space, dict) and ACTION_MASK in env.observation_space):
            hangs.call("reset()", _warn_of_unused_mask, sample.envs[0], config.name)
        unlogged = VectorInfo(EnvConfig(config.name), 1)
        seconds = _seconds_per_step(VectorBatch(env, sample, unlogged, [0]), env.action_space)
        metadata, draws_globally = sample.envs[0].metadata, were_used()
    slow = config.subprocesses == "auto" and seconds > _SLOW_STEP_SECONDS
    spawn = slow or config.subprocesses == "always"

    def open_to_render(seed: int) -> VectorBatch:
        return open_batch([seed], 1, render_mode="rgb_array")

    return dataclasses.replace(
        env,
        open_to_render=open_to_render if "rgb_array" in metadata.get("render_modes", ()) else None,
        frame_rate=metadata.get("render_fps") or HostEnv.frame_rate,
        may_be_exclusive=not is_built_in(config.name),
    )


def _build(source: Any, config: EnvConfig, **more: Any) -> gymnasium.Env:
    """`source` is the spec of a registered environment, or a user's object."""
    kwargs = copy.deepcopy(dict(config.kwargs)) | more  # An environment may change a list.
    limit = config.max_episode_steps or kwargs.pop("max_episode_steps", None)
    with contextlib.ExitStack() as on_failure:
        if isinstance(source, EnvSpec):
            env = gymnasium.make(source, limit, disable_env_checker=True, **kwargs)
        else:
            env = objects.build(source, limit, **kwargs)
        on_failure.callback(env.close)
        env = with_checked_interface(env, config.name)
        if config.wrappers:
            env = CheckedInterface(wrapped(env, config, "gymnasium", gymnasium.Env), config.name)
        env = MaskInObservation(env, config) if config.action_mask else env
        observations, _ = convert_spaces(env.observation_space, env.action_space, config)
        on_failure.pop_all()
    return CheckedObservations(env, config, observations)


def _in_this_process(builds: Sequence[Build]) -> SyncVectorEnv:
    """If one cannot be built, those before it are closed."""
    with contextlib.ExitStack() as on_failure:
        envs = [on_failure.enter_context(build()) for build in builds]
        vector = SyncVectorEnv([lambda env=env: env for env in envs])
        on_failure.pop_all()
    return vector


def _warn_of_unused_mask(env: Any, name: str) -> None:
    with contextlib.suppress(Exception):
        if offers_mask(env.env, env.env.reset(seed=0)[1]):
            warn_once(f"{name} has an action mask, which is ignored without --env.action_mask")


def _seconds_per_step(batch: VectorBatch, actions: Actions) -> float:
    """The quickest of a few steps: the first ones run cold code, and other work delays any."""
    observation, seconds = batch.reset(), []
    for _ in range(_TRIAL_STEPS):
        action, start = _mild_action(actions, observation), time.perf_counter()
        step = batch.step(action)
        observation = step.observation
        if step.valid[0]:
            seconds.append(time.perf_counter() - start)
    return min(seconds)


def _mild_action(space: Actions, observation: Any) -> np.ndarray:
    """For a batch of one: the middle of a box, or each choice's first option that is allowed."""
    if isinstance(space, Composite):
        halves = (half for half in (space.choices, space.numbers) if half is not None)
        return np.hstack([_mild_action(half, observation) for half in halves])
    if isinstance(space, Box):
        low, high = (np.where(space.bounded, bound, 0) for bound in (space.low, space.high))
        return (low + high)[None] / 2
    sizes = option_counts(space)
    mask = observation.get(ACTION_MASK) if isinstance(observation, dict) else None
    allowed = np.ones(sizes.sum()) if mask is None else mask.ravel() != 0
    return np.array([[choice.argmax() for choice in np.split(allowed, sizes.cumsum()[:-1])]])
