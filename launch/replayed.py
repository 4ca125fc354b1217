"""The schedule for agents that learn from a replay buffer."""

import time
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ..agents import Agent, AgentState
from ..agents.agent import Replay
from ..envs import HostEnv, InputError
from ..envs.spaces import Observations
from .learner import Learner
from .machine.memory import require_replay_fits
from .profiling.stopwatch import Stopwatch
from .replay.buffer import ReplayBuffer, bytes_needed
from .rollouts.actor_config import ActorConfig
from .rollouts.actor_pool import ActorPool
from .rollouts.records import Stop
from .schedules.interface import TRAJECTORY, Iteration


class Replayed:
    """Roll out, store, and update on a sample. The buffer is on the host, and is not saved."""

    asynchronous = False

    def __init__(
        self, agent: Agent, env: HostEnv, mesh: Mesh, length: int, config: ActorConfig
    ) -> None:
        assert agent.replay is not None
        self._replay: Replay = agent.replay
        self._learner, self._space, self._mesh = Learner(agent, mesh), env.observation_space, mesh
        self._pool = ActorPool(agent, env, mesh, length, config)

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        shapes = self._pool.open(state, seeds)
        self._buffer = ReplayBuffer(self._space, self._replay.capacity, shapes)
        anywhere = np.zeros(self._replay.batch_size * self._replay.minibatches, int)
        blank = self._place(self._buffer.steps_at(anywhere, anywhere))
        self._learner.compile(state, blank)
        return ()

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        watch = Stopwatch()
        watch.switch("transfer")
        rng, replay, start = np.random.default_rng(key), self._replay, time.perf_counter()
        rollout_key, update_key = rng.integers(2**32, size=(2, 2), dtype=np.uint32)
        shares = self._pool.receive(self._pool.order(state, rollout_key, stop), stop, watch)
        trajectory, scores = self._pool.join(shares)
        self._buffer.add(jax.device_get(trajectory))
        phases, diagnostics = {"rollout": time.perf_counter() - start, "update": 0.0}, {}
        if self._buffer.steps_added >= replay.start:
            start = time.perf_counter()
            sample = self._place(self._buffer.sample(rng, replay.batch_size * replay.minibatches))
            sampling = time.perf_counter() - start
            state, diagnostics, seconds = self._learner.update(state, sample, update_key, watch)
            phases["update"] = sampling + seconds
        return Iteration(state, actors, scores, diagnostics, phases, watch.finish())

    def settle(self, stop: Stop) -> None:
        pass

    def close(self) -> None:
        self._pool.close()

    def _place(self, sample: Any) -> Any:
        places = jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), TRAJECTORY)
        return jax.device_put(sample, places)


def require_replay_can_run(replay: Replay, space: Observations, mesh: Mesh) -> None:
    if replay.batch_size % mesh.size:
        raise InputError(
            f"devices ({mesh.size}) must divide agent.batch_size ({replay.batch_size}), as each "
            "takes an equal share. Change either."
        )
    sampled = replay.batch_size * replay.minibatches
    require_replay_fits(bytes_needed(space, replay.capacity, sampled))
