"""Gymnasium: any registered environment, in this process or in spawned ones."""

import contextlib
import functools
import statistics
import time
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv

from .gymnasium_workers import spawn_workers
from .interface import EnvConfig, HostEnv
from .spaces import convert_spaces
from .vector_batch import VectorBatch

# A round trip to a worker costs a few hundred microseconds, so quicker steps stay in process.
_SLOW_STEP_SECONDS = 1e-3


class _WithoutInfo(gymnasium.Wrapper):
    """Shoal reads no info, and Gymnasium cannot batch info whose shapes or types vary."""

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0], {}

    def step(self, action: Any) -> Any:
        return *self.env.step(action)[:4], {}


def _build(spec: EnvSpec, max_episode_steps: int | None) -> gymnasium.Env:
    return _WithoutInfo(gymnasium.make(spec, max_episode_steps, disable_env_checker=True))


def names() -> list[str]:
    return list(gymnasium.registry)


def kind(name: str) -> str:
    entry_point = str(gymnasium.spec(name).entry_point)
    return "mujoco" if entry_point.startswith("gymnasium.envs.mujoco") else "classic"


def make(config: EnvConfig) -> HostEnv:
    build = functools.partial(_build, gymnasium.spec(config.name), config.max_episode_steps or None)
    with build() as env:
        observations, actions = convert_spaces(env.observation_space, env.action_space, config.name)
        spawn = config.subprocesses == "always" or (config.subprocesses == "auto" and _is_slow(env))

    def open_batch(seeds: Sequence[int], cores: int) -> VectorBatch:
        if spawn:
            return VectorBatch(config.name, spawn_workers([build] * len(seeds)), seeds)
        return VectorBatch(config.name, SyncVectorEnv([build] * len(seeds)), seeds)

    return HostEnv(config.name, observations, actions, open_batch)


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
