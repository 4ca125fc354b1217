"""Playing whole episodes with a fixed policy."""

import contextlib
import functools
import itertools
import math
from collections.abc import Generator

import jax
import numpy as np

from ..agents import Agent, AgentState
from ..envs import DeviceEnv, HostEnv
from ..envs.errors import require_finite
from ..envs.interface import Env
from .compilation import light_jit, usual_jit
from .machine.cores import available_cores
from .rollouts import device as device_rollout
from .rollouts.host import HostActor, step_policy
from .rollouts.records import Scores, Stop, Stopped
from .rollouts.threads import ActorThreads

_STRETCH = 50  # Steps between looks at which episodes have finished.
_MOST_ENVS = 32


class Evaluator:
    """Scores policies. Normalisers stay as they are, and nothing is learnt."""

    def __init__(self, agent: Agent, env: Env, greedy: bool, max_steps: int) -> None:
        self._agent, self._env, self._max_steps = agent, env, max_steps
        if isinstance(env, DeviceEnv):
            self._reset = light_jit(functools.partial(device_rollout.reset, agent, env))
            collect = functools.partial(device_rollout.collect, agent, env, _STRETCH, greedy=greedy)
            self._collect = usual_jit(collect)
        else:
            self._act = step_policy(agent, greedy)

    def returns(
        self, state: AgentState, seeds: np.ndarray, stop: Stop = lambda: False
    ) -> np.ndarray:
        """The return of one episode for each seed.

        Each is the first episode of a new environment. Taking whichever episodes finish first
        would favour short ones.
        """
        state = jax.device_put(jax.device_get(state), jax.local_devices()[0])
        waves = np.array_split(seeds, math.ceil(len(seeds) / _MOST_ENVS))

        def play(_: int, stop: Stop) -> np.ndarray:
            return np.concatenate([self._first_episodes(state, wave, stop) for wave in waves])

        # On a thread, so that a stop need not wait for a step that is stuck.
        with contextlib.closing(ActorThreads(1)) as thread:
            return thread.run(play, stop)[0]

    def _first_episodes(self, state: AgentState, seeds: np.ndarray, stop: Stop) -> np.ndarray:
        total, playing = np.zeros(len(seeds)), np.ones(len(seeds), bool)
        with contextlib.closing(self._play(state, seeds, stop)) as stretches:
            for start in range(0, self._max_steps, _STRETCH):
                if stop():
                    raise Stopped
                scores = Scores(*(rows[: self._max_steps - start] for rows in next(stretches)))
                finished_before = scores.finished.cumsum(axis=0) - scores.finished
                counted = playing & (finished_before == 0)
                total += np.where(counted, scores.score, 0).sum(axis=0, dtype=np.float64)
                playing &= ~scores.finished.any(axis=0)
                if not playing.any():
                    break
        require_finite(self._env.name, "reward", total)
        return total

    def _play(
        self, state: AgentState, seeds: np.ndarray, stop: Stop
    ) -> Generator[Scores, None, None]:
        keys = (np.array([seeds[0], stretch], np.uint32) for stretch in itertools.count())
        if isinstance(self._env, HostEnv):
            actor = HostActor(self._agent, self._env, self._act, seeds, available_cores())
            with contextlib.closing(actor):
                for key in keys:
                    yield actor.collect(state, _STRETCH, key, stop)[1]
        else:
            actors = jax.device_put(self._reset(seeds), jax.local_devices()[0])
            for key in keys:
                actors, _, scores = self._collect(state, actors, key)
                yield jax.device_get(scores)
