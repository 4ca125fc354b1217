"""A worker's rollouts of a JAX environment, each of which is one compiled call."""

from typing import Any

import jax
import numpy as np

from ...agents import Agent, AgentState
from ...envs import DeviceEnv
from ..compilation import few_rows_jit, unoptimised_jit
from ..profiling.stopwatch import Stopwatch
from ..rollouts import device
from ..rollouts.packing import Packed
from ..rollouts.records import Rollout
from ..rollouts.stepped_from_host import require_finite_steps
from ..stopping import Stop, Stopped


class DeviceActor:
    """As much of `HostActor` as a worker needs."""

    def __init__(self, agent: Agent, env: DeviceEnv, seeds: np.ndarray) -> None:
        def reset(seeds: jax.Array) -> device.Actors:
            return device.reset(agent, env, jax.vmap(jax.random.PRNGKey)(seeds))

        def collect(length: int, *inputs: Any) -> tuple[device.Actors, Packed]:
            actors, rollout = device.collect(agent, env, length, *inputs)
            return actors, Packed.of(rollout)

        self._name, self._actors = env.name, unoptimised_jit(reset)(seeds)
        self._collect = few_rows_jit(collect, static_argnums=0)

    def warm_up(self, state: AgentState) -> None:
        length = state.hyperparameters.rollout_length
        self._collect(length, state, self._actors, np.zeros(2, np.uint32))

    def collect(
        self, state: AgentState, length: int, key: np.ndarray, stop: Stop, watch: Stopwatch
    ) -> Rollout:
        if stop():
            raise Stopped
        watch.switch("rollout")
        self._actors, packed = self._collect(length, state, self._actors, key)
        rollout: Rollout = packed.download()
        require_finite_steps(self._name, rollout.trajectory)
        return rollout

    def close(self) -> None:
        """Nothing is open."""
