"""Gymnasium: any registered environment, in this process or in spawned ones."""

import contextlib
import functools
import signal
import statistics
import time
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from .interface import EnvConfig, HostEnv
from .spaces import convert_spaces
from .vector_batch import VectorBatch

# A round trip to a worker costs a few hundred microseconds, so quicker steps stay in process.
_SLOW_STEP_SECONDS = 1e-3


class _Workers(AsyncVectorEnv):
    """Leaves a worker's error to the caller, without printing its traceback first."""

    def _raise_if_errors(self, successes: Any) -> None:
        if not all(successes):
            _, _, error, *_ = self.error_queue.get()
            raise error

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        for pipe in self.parent_pipes:
            # An idle worker gets to close its environment; a stuck one is ended below.
            with contextlib.suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + 2
        for process, pipe in zip(self.processes, self.parent_pipes, strict=True):
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()
            pipe.close()


def names() -> list[str]:
    return list(gymnasium.registry)


def kind(name: str) -> str:
    entry_point = str(gymnasium.spec(name).entry_point)
    return "mujoco" if entry_point.startswith("gymnasium.envs.mujoco") else "classic"


def make(config: EnvConfig) -> HostEnv:
    build = functools.partial(_build, gymnasium.spec(config.name), config.max_episode_steps or None)
    with build() as env:
        observations, actions = convert_spaces(env.observation_space, env.action_space, config.name)
        spawn = config.subprocesses == "always" or (
            config.subprocesses == "auto" and _step_seconds(env) > _SLOW_STEP_SECONDS
        )

    def open_batch(seeds: Sequence[int], cores: int) -> VectorBatch:
        if spawn:
            # Forking after JAX has started its threads can deadlock.
            workers = [functools.partial(build, worker=True)] * len(seeds)
            return VectorBatch(config.name, _Workers(workers, context="spawn"), seeds)
        return VectorBatch(config.name, SyncVectorEnv([build] * len(seeds)), seeds)

    return HostEnv(config.name, observations, actions, open_batch)


def _build(spec: EnvSpec, max_episode_steps: int | None, worker: bool = False) -> gymnasium.Env:
    if worker:
        # Ctrl-C reaches the whole process group; the parent saves and then closes its workers.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return gymnasium.make(spec, max_episode_steps=max_episode_steps, disable_env_checker=True)


def _step_seconds(env: gymnasium.Env) -> float:
    env.reset(seed=0)
    env.action_space.seed(0)
    seconds = []
    for _ in range(5):
        action = env.action_space.sample()
        start = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(action)
        seconds.append(time.perf_counter() - start)
        if terminated or truncated:
            env.reset()
    return statistics.median(seconds)
