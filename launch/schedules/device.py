"""The schedules for environments that run on the device."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.profiler import TraceAnnotation
from jax.sharding import Mesh

from ...agents import Agent, AgentState
from ...envs import DeviceEnv, RunError
from ..compilation import light_jit
from ..machine.memory import require_program_fits
from ..mesh import along, own_part, replicate, split
from ..profiling.stopwatch import Stopwatch
from ..rollouts import device as device_rollout
from ..rollouts.records import Scores, Stop, acting_part
from ..split import Split
from ..stages import ALL
from .interface import REPLICATED, Iteration, Learn, Report, all_finite, capacity, sharded, timed

_FROM_ENV = ("observation", "reward")


class Position(NamedTuple):
    """The fields of `device_rollout.Actors`, and the policies that have yet to act."""

    env: Any
    observation: Any
    carry: Any
    past: Any
    """The last `lag` states, oldest first, stacked; empty without lag."""


class Stepped(NamedTuple):
    """What a `FusedStep` gives."""

    state: AgentState
    position: Position
    scores: Scores
    finite: dict[str, Any]
    """For each of the environment's outputs, a flag from each shard."""
    report: Report
    lag: Any


class FusedStep:
    """A rollout and the update on it, as one pure function."""

    def __init__(self, agent: Agent, env: DeviceEnv, length: int, lag: int) -> None:
        self._agent, self._env, self._length, self._lag = agent, env, length, lag
        self.learn = Learn(agent)

    def first_position(self, state: AgentState, seeds: jax.Array) -> Position:
        past = acting_part(state) if self._lag else ()
        past = jax.tree.map(lambda leaf: jnp.repeat(leaf[None], self._lag, axis=0), past)
        return Position(*device_rollout.reset(self._agent, self._env, seeds), past)

    def __call__(
        self,
        state: AgentState,
        position: Position,
        key: Any,
        sizes: jax.Array | None = None,
        rows: int = 0,
        axis_name: str | None = None,
    ) -> Stepped:
        """`sizes` are the update's stages and, in a rollout padded to `rows`, its steps."""
        rollout_key, update_key = jax.random.split(key)
        stages, live = (None, None) if sizes is None else sizes
        acting, past = acting_part(state), position.past
        if self._lag:
            queue = jax.tree.map(lambda old, new: jnp.concatenate([old, new[None]]), past, acting)
            acting, past = (
                jax.tree.map(operator.itemgetter(i), queue) for i in (0, slice(1, None))
            )
        with jax.named_scope("rollout"):
            actors, trajectory, scores = device_rollout.collect(
                *(self._agent, self._env, rows or self._length, acting),
                *(device_rollout.Actors(*position[:-1]), rollout_key, axis_name),
                live=live if rows else None,
            )
        lag = state.version - acting.version
        finite = {name: all_finite(getattr(trajectory, name))[None] for name in _FROM_ENV}
        state, report = self.learn(state, trajectory, update_key, stages, axis_name)
        return Stepped(state, Position(*actors, past), scores, finite, report, lag)

    def diagnostics(self, stepped: Stepped) -> dict[str, float]:
        """Raises `RunError` if anything is not finite."""
        for name in _FROM_ENV:
            if not own_part(stepped.finite[name], 0).all():
                raise RunError(f"the environment {self._env.name} returned a non-finite {name}")
        return stepped.report.read() | {"lag": float(stepped.lag)}


class Fused:
    """Rollout and update in one compiled program.

    Both need the same devices, so `lag` gives a pipeline's staleness and none of its overlap.
    """

    asynchronous = False

    def __init__(self, agent: Agent, env: DeviceEnv, mesh: Mesh, length: int, lag: int) -> None:
        self._agent, self._mesh = agent, mesh
        self._step, self._split = FusedStep(agent, env, length, lag), Split(mesh)
        self._length = self._first_length = length
        self._programs: dict[int, Any] = {}
        self._inference_share = 0.0

    def _act(self, state: Any, observation: Any, carry: Any, key: Any, axis_name: Any) -> Any:
        actors = device_rollout.Actors(None, observation, carry)
        return device_rollout.act_alone(self._agent, self._first_length, state, actors, key)

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        *own, past = light_jit(self._step.first_position)(jax.device_get(state), seeds)
        env, observation, carry = split(own, self._mesh)
        actors = Position(env, observation, carry, replicate(past, self._mesh))
        self._like = state, actors, np.zeros(2, np.uint32)
        self._select(0)
        alone = sharded(
            self._act, self._mesh, (REPLICATED, along(0), along(0), REPLICATED), along(1)
        )
        self._act_alone = alone.lower(state, observation, carry, self._like[2]).compile()
        return actors

    def resize(self, length: int) -> bool:
        self._length = length
        return self._select(capacity(length, self._first_length))

    def _select(self, rows: int) -> bool:
        self._sizes, new = self._up_to(ALL), rows not in self._programs
        if new:
            position = Position(along(0), along(0), along(0), REPLICATED)
            inputs = (REPLICATED, position, REPLICATED, REPLICATED)
            outputs = Stepped._make((REPLICATED, position, along(1), along(0), *[REPLICATED] * 2))
            program = sharded(functools.partial(self._step, rows=rows), self._mesh, inputs, outputs)
            self._programs[rows] = program.lower(*self._like, self._sizes).compile()
            require_program_fits(self._programs[rows], self._mesh)
        self._program, self._rows = self._programs[rows], rows or self._first_length
        return new

    def _up_to(self, stages: int) -> jax.Array:
        return replicate(np.array([stages, self._length], np.int32), self._mesh)

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        arguments, watch = (state, actors, key), Stopwatch()
        with TraceAnnotation("rollout and update"):
            stepped, seconds = timed(self._program, *arguments, self._sizes)
        if self._split.due():
            watch.switch("profiling")
            self._measure(*arguments)
        watch.switch("logging")
        diagnostics, profile = self._step.diagnostics(stepped), self._split.of(seconds)
        rollout = profile["environment"]
        inference = rollout * self._inference_share
        watch.add(profile | {"environment": rollout - inference, "inference": inference})
        phases = {"rollout": rollout, "update": seconds - rollout}
        phases |= {"learner_wait": rollout, "actor_wait": seconds - rollout}
        scores = jax.tree.map(lambda leaf: own_part(leaf, 1), stepped.scores)
        return Iteration(
            stepped.state, stepped.position, scores, diagnostics, phases, watch.finish()
        )

    def _measure(self, state: AgentState, position: Position, key: np.ndarray) -> None:
        def up_to(count: int) -> Any:
            outputs = self._program(state, position, key, self._up_to(count))
            return jax.block_until_ready(outputs).report.unchecked()

        rollout = self._split.measure(["environment", *self._step.learn.stages], up_to)
        arguments = (state, position.observation, position.carry, key)
        alone = min(timed(self._act_alone, *arguments)[1] for _ in range(2))
        self._inference_share = min(alone * self._rows / self._first_length / rollout, 1)

    def settle(self, stop: Stop) -> None:
        pass

    def close(self) -> None:
        pass
