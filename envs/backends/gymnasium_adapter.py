"""Gymnasium: any registered environment, in this process or in spawned ones."""

import contextlib
import copy
import functools
import inspect
import logging
import statistics
import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import gymnasium.envs
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv

from ..interface import EnvConfig, HostEnv
from ..spaces import ACTION_MASK, convert_spaces
from .action_masks import MaskInObservation, offers_mask
from .gymnasium_workers import spawn_workers
from .vector_batch import VectorBatch

# A round trip to a worker costs a few hundred microseconds, so quicker steps stay in process.
_SLOW_STEP_SECONDS = 1e-3
_log = logging.getLogger("shoal")


class _WithoutInfo(gymnasium.Wrapper):
    """Shoal reads no info, and Gymnasium cannot batch info whose shapes or types vary."""

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0], {}

    def step(self, action: Any) -> Any:
        return *self.env.step(action)[:4], {}


def _build(spec: EnvSpec, config: EnvConfig, **more: Any) -> gymnasium.Env:
    kwargs = copy.deepcopy(dict(config.kwargs)) | more  # An environment may change a list.
    limit = config.max_episode_steps or kwargs.pop("max_episode_steps", None)
    env = gymnasium.make(spec, limit, disable_env_checker=True, **kwargs)
    return _WithoutInfo(MaskInObservation(env, config.name) if config.action_mask else env)


def names() -> list[str]:
    return list(gymnasium.registry)


def kind(name: str) -> str:
    entry_point = str(gymnasium.spec(name).entry_point)
    return "mujoco" if entry_point.startswith("gymnasium.envs.mujoco") else "classic"


def is_built_in(name: str) -> bool:
    return f'"{name}"' in inspect.getsource(gymnasium.envs)  # Where it registers its own.


def make(config: EnvConfig) -> HostEnv:
    build = functools.partial(_build, gymnasium.spec(config.name), config)
    with build() as env:
        observations, actions = convert_spaces(env.observation_space, env.action_space, config.name)
        if config.action_mask:
            env.reset(seed=0)
        elif not (isinstance(observations, dict) and ACTION_MASK in observations):
            _warn_of_unused_mask(env, config.name)
        metadata = env.metadata
        spawn = config.subprocesses == "always" or (config.subprocesses == "auto" and _is_slow(env))

    def open_batch(seeds: Sequence[int], cores: int) -> VectorBatch:
        if spawn:
            return VectorBatch(config.name, spawn_workers([build] * len(seeds)), seeds)
        return VectorBatch(config.name, SyncVectorEnv([build] * len(seeds)), seeds)

    def open_to_render(seed: int) -> VectorBatch:
        envs = SyncVectorEnv([functools.partial(build, render_mode="rgb_array")])
        return VectorBatch(config.name, envs, [seed])

    renders = "rgb_array" in metadata.get("render_modes", ())
    film = open_to_render if renders else None, metadata.get("render_fps") or HostEnv.frame_rate
    return HostEnv(config.name, observations, actions, open_batch, *film)


def _warn_of_unused_mask(env: Any, name: str) -> None:
    with contextlib.suppress(Exception):
        if offers_mask(env.env, env.env.reset(seed=0)[1]):
            _warn_once(f"{name} has an action mask, which is ignored without --env.action_mask")


_warn_once = functools.cache(_log.warning)


def _is_slow(env: gymnasium.Env) -> bool:
    seconds, ended = [], True
    # An environment that fails here fails in the run too, which reports it in full.
    with contextlib.suppress(Exception):
        for _ in range(5):
            if ended:
                env.reset(seed=0)
            action = env.action_space.sample()
            start = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            seconds.append(time.perf_counter() - start)
            ended = terminated or truncated
    return statistics.median(seconds or [0]) > _SLOW_STEP_SECONDS
