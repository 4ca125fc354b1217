"""The synchronous schedule for environments that run on the device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ..agents import Agent, AgentState
from ..envs import DeviceEnv, RunError
from . import device_rollout
from .devices import along, split
from .memory import require_program_fits
from .schedule import (
    REPLICATED,
    TRAJECTORY,
    Iteration,
    all_finite,
    learn,
    read_report,
    sharded,
    timed,
)

_PHASE_SAMPLE_PERIOD = 50
_FROM_ENV = ("observation", "reward")


class Fused:
    """Rollout and update in one compiled program."""

    def __init__(self, agent: Agent, env: DeviceEnv, mesh: Mesh, length: int) -> None:
        self._agent, self._env, self._mesh = agent, env, mesh
        self._collect = functools.partial(device_rollout.collect, agent, env, length)
        self._iterations, self._rollout_share = 0, 0.0

    def _roll_out(self, state: AgentState, actors: Any, key: Any, axis_name: str | None) -> Any:
        return self._collect(state, actors, key, axis_name)[1]

    def _step(self, state: AgentState, actors: Any, key: Any, axis_name: str | None) -> Any:
        rollout_key, update_key = jax.random.split(key)
        actors, trajectory, scores = self._collect(state, actors, rollout_key, axis_name)
        state, report = learn(self._agent, state, trajectory, update_key, axis_name)
        finite = {name: all_finite(getattr(trajectory, name))[None] for name in _FROM_ENV}
        return state, actors, scores, finite, report

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        reset = jax.jit(functools.partial(device_rollout.reset, self._agent, self._env))
        actors = split(reset(seeds), self._mesh)
        arguments = (state, actors, np.zeros(2, np.uint32))
        inputs = (REPLICATED, along(0), REPLICATED)
        outputs = (REPLICATED, along(0), along(1), along(0), REPLICATED)
        self._program = sharded(self._step, self._mesh, inputs, outputs)
        self._program = self._program.lower(*arguments).compile()
        require_program_fits(self._program, self._mesh)
        self._rollout_alone = sharded(self._roll_out, self._mesh, inputs, TRAJECTORY)
        self._rollout_alone = self._rollout_alone.lower(*arguments).compile()
        return actors

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        arguments = (state, actors, key)
        (state, actors, scores, finite, report), seconds = timed(self._program, *arguments)
        for name in _FROM_ENV:
            if not np.asarray(finite[name]).all():
                raise RunError(f"the environment {self._env.name} returned a non-finite {name}")
        # A fused program has no seam to time, so now and then the rollout is rerun alone.
        if self._iterations < 2 or self._iterations % _PHASE_SAMPLE_PERIOD == 0:
            self._rollout_share = min(timed(self._rollout_alone, *arguments)[1] / seconds, 1)
        self._iterations += 1
        rollout = seconds * self._rollout_share
        phases = {"rollout": rollout, "update": seconds - rollout}
        return Iteration(state, actors, jax.device_get(scores), read_report(report), phases)

    def close(self) -> None:
        pass
