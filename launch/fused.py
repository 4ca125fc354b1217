"""The synchronous schedule for environments that run on the device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh

from ..agents import Agent, AgentState
from ..envs import DeviceEnv, RunError
from . import device_rollout
from .compilation import light_jit
from .devices import along, split
from .memory import require_program_fits
from .schedule import (
    REPLICATED,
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

    def _step(
        self, state: AgentState, actors: Any, key: Any, learning: Any, axis_name: str | None
    ) -> Any:
        rollout_key, update_key = jax.random.split(key)
        actors, trajectory, scores = self._collect(state, actors, rollout_key, axis_name)
        finite = {name: all_finite(getattr(trajectory, name))[None] for name in _FROM_ENV}
        # The update can be skipped, so that the rollout is timed without a program of its own.
        update = jax.jit(functools.partial(learn, self._agent, axis_name=axis_name))
        arguments = (state, trajectory, update_key)
        nothing = optax.tree.zeros_like(update.eval_shape(*arguments))
        state, report = jax.lax.cond(learning, update, lambda *_: nothing, *arguments)
        return state, actors, scores, finite, report

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        reset = light_jit(functools.partial(device_rollout.reset, self._agent, self._env))
        actors = split(reset(seeds), self._mesh)
        inputs = (REPLICATED, along(0), REPLICATED, REPLICATED)
        outputs = (REPLICATED, along(0), along(1), along(0), REPLICATED)
        program = sharded(self._step, self._mesh, inputs, outputs)
        self._program = program.lower(state, actors, np.zeros(2, np.uint32), np.True_).compile()
        require_program_fits(self._program, self._mesh)
        return actors

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        arguments = (state, actors, key)
        (state, actors, scores, finite, report), seconds = timed(
            self._program, *arguments, np.True_
        )
        for name in _FROM_ENV:
            if not np.asarray(finite[name]).all():
                raise RunError(f"the environment {self._env.name} returned a non-finite {name}")
        # A fused program has no seam to time, so now and then the rollout is rerun alone.
        if self._iterations < 2 or self._iterations % _PHASE_SAMPLE_PERIOD == 0:
            self._rollout_share = min(timed(self._program, *arguments, np.False_)[1] / seconds, 1)
        self._iterations += 1
        rollout = seconds * self._rollout_share
        phases = {"rollout": rollout, "update": seconds - rollout}
        return Iteration(state, actors, jax.device_get(scores), read_report(report), phases)

    def close(self) -> None:
        pass
