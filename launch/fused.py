"""The schedules for environments that run on the device."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from ..agents import Agent, AgentState
from ..envs import DeviceEnv, RunError
from . import device_rollout
from .compilation import light_jit
from .devices import along, own_part, replicate, split
from .memory import require_program_fits
from .rollout import Stop, acting_part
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


class Position(NamedTuple):
    """The fields of `device_rollout.Actors`, and the policies that have yet to act."""

    env: Any
    observation: Any
    carry: Any
    past: Any
    """The last `lag` states, oldest first, stacked; empty without lag."""


class Fused:
    """Rollout and update in one compiled program.

    Both need the same devices, so `lag` gives a pipeline's staleness and none of its overlap.
    """

    asynchronous = False

    def __init__(self, agent: Agent, env: DeviceEnv, mesh: Mesh, length: int, lag: int) -> None:
        self._agent, self._env, self._mesh, self._lag = agent, env, mesh, lag
        self._collect = functools.partial(device_rollout.collect, agent, env, length)
        self._iterations, self._rollout_share = 0, 0.0

    def _step(
        self, state: AgentState, position: Position, key: Any, learning: Any, axis_name: str | None
    ) -> Any:
        rollout_key, update_key = jax.random.split(key)
        acting, past = acting_part(state), position.past
        if self._lag:
            queue = jax.tree.map(lambda old, new: jnp.concatenate([old, new[None]]), past, acting)
            acting, past = (
                jax.tree.map(operator.itemgetter(i), queue) for i in (0, slice(1, None))
            )
        actors = device_rollout.Actors(*position[:-1])
        actors, trajectory, scores = self._collect(acting, actors, rollout_key, axis_name)
        lag = state.version - acting.version
        finite = {name: all_finite(getattr(trajectory, name))[None] for name in _FROM_ENV}
        # The update can be skipped, so that the rollout is timed without a program of its own.
        update = jax.jit(functools.partial(learn, self._agent, axis_name=axis_name))
        arguments = (state, trajectory, update_key)
        nothing = optax.tree.zeros_like(update.eval_shape(*arguments))
        state, report = jax.lax.cond(learning, update, lambda *_: nothing, *arguments)
        return state, Position(*actors, past), scores, finite, report, lag

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        reset = light_jit(functools.partial(device_rollout.reset, self._agent, self._env))
        past = jax.device_get(acting_part(state)) if self._lag else ()
        past = jax.tree.map(lambda leaf: np.repeat(leaf[None], self._lag, axis=0), past)
        env, observation, carry = split(reset(seeds), self._mesh)
        actors = Position(env, observation, carry, replicate(past, self._mesh))
        position = Position(along(0), along(0), along(0), REPLICATED)
        inputs = (REPLICATED, position, REPLICATED, REPLICATED)
        outputs = (REPLICATED, position, along(1), along(0), REPLICATED, REPLICATED)
        program = sharded(self._step, self._mesh, inputs, outputs)
        self._program = program.lower(state, actors, np.zeros(2, np.uint32), np.True_).compile()
        require_program_fits(self._program, self._mesh)
        return actors

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        arguments = (state, actors, key)
        (state, actors, scores, finite, report, lag), seconds = timed(
            self._program, *arguments, np.True_
        )
        for name in _FROM_ENV:
            if not own_part(finite[name], 0).all():
                raise RunError(f"the environment {self._env.name} returned a non-finite {name}")
        # A fused program has no seam to time, so now and then the rollout is rerun alone.
        if self._iterations < 2 or self._iterations % _PHASE_SAMPLE_PERIOD == 0:
            self._rollout_share = min(timed(self._program, *arguments, np.False_)[1] / seconds, 1)
        self._iterations += 1
        rollout = seconds * self._rollout_share
        phases = {"rollout": rollout, "update": seconds - rollout}
        phases |= {"learner_wait": rollout, "actor_wait": seconds - rollout}
        diagnostics = read_report(report) | {"lag": float(lag)}
        scores = jax.tree.map(lambda leaf: own_part(leaf, 1), scores)
        return Iteration(state, actors, scores, diagnostics, phases)

    def settle(self, stop: Stop) -> None:
        pass

    def close(self) -> None:
        pass
