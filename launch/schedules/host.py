"""The schedules for environments that run on the host."""

import collections
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from ...agents import Agent, AgentState
from ...envs import HostEnv
from ..learner import Learner
from ..mesh import own_part
from ..profiling.stopwatch import Stopwatch
from ..rollouts.actor_config import ActorConfig
from ..rollouts.actor_pool import ActorPool
from ..rollouts.records import Stop
from .interface import Iteration, capacity


class Hosted:
    """Actors collect up to `lag` batches ahead of the learner, whose update is one program.

    Each batch is ordered with the policy of `lag` updates before, so timing cannot change it.
    With no lag, acting and learning take turns.
    """

    asynchronous = False

    def __init__(
        self,
        agent: Agent,
        env: HostEnv,
        mesh: Mesh,
        length: int,
        config: ActorConfig,
        arrive: Callable[[], None],
    ) -> None:
        """`arrive` is called between each rollout and its update."""
        self._arrive = arrive
        self._learner, self._lag, self._first_length = Learner(agent, mesh), config.lag, length
        self._pool = ActorPool(agent, env, mesh, length, config)
        self._orders = collections.deque()

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        self._like = state
        self._learner.compile(state, self._pool.open(state, seeds))
        return ()

    def resize(self, length: int) -> bool:
        shapes = self._pool.resize(length, capacity(length, self._first_length))
        return self._learner.compile(self._like, shapes)

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        watch = Stopwatch()
        watch.switch("transfer")
        keys = np.random.SeedSequence(key).generate_state(2 * (self._lag + 2)).reshape(-1, 2)
        rollout_keys = [keys[0], *keys[2:]]
        for rollout_key in rollout_keys[: self._lag + 1 - len(self._orders)]:
            self._orders.append(self._pool.order(state, rollout_key, stop))
        start = time.perf_counter()
        shares = self._pool.receive(self._orders.popleft(), stop, watch)
        waited = time.perf_counter() - start
        trajectory, scores = self._pool.join(shares)
        lag = int(state.version) - own_part(trajectory.version, 0).mean().item()
        self._arrive()
        state, diagnostics, update = self._learner.update(state, trajectory, keys[1], watch)
        phases = {
            "rollout": max(share.seconds for share in shares),
            "update": update,
            "learner_wait": waited,
            "actor_wait": statistics.fmean(share.waited for share in shares),
        }
        return Iteration(state, actors, scores, diagnostics | {"lag": lag}, phases, watch.finish())

    def settle(self, stop: Stop) -> None:
        if self._orders:
            with contextlib.suppress(Exception):  # It is raised when its batch is needed.
                self._pool.receive(self._orders[-1], stop, Stopwatch())

    def close(self) -> None:
        self._pool.close()
