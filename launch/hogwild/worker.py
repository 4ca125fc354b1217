"""One worker's loop: roll out, compute gradients, and apply them to the shared weights."""

import collections
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...agents import Agent, AgentState, Phases
from ...envs import DeviceEnv, Env, Trajectory
from ..counters import EarlierTotals, share_done
from ..faults import all_finite, diverged
from ..machine.memory import return_free_memory
from ..profiling.stopwatch import Stopwatch
from ..rollouts.host import HostActor
from ..rollouts.host_policy import StepPolicy
from ..rollouts.records import rollout_shapes
from ..stopping import Stop
from .config import HogwildConfig
from .device_actor import DeviceActor
from .optimizer import InPlaceOptimizer, norm_of
from .reports import Reporter, RolloutLog
from .shared_memory import Shared, write


class Assignment(NamedTuple):
    """A worker's part in a run."""

    number: int
    workers: int
    num_envs: int
    total_steps: int
    entropy: list[int]
    """Decides its environments' seeds and its keys."""
    earlier_totals: EarlierTotals = ()


class Weights(NamedTuple):
    params: Any
    version: int


class Worker:
    """Trains on its own environments, and writes to the shared weights without a lock."""

    def __init__(
        self, agent: Agent, env: Env, shared: Shared, config: HogwildConfig, job: Assignment
    ) -> None:
        assert agent.phases is not None and agent.phases.optimizer_rule is not None
        self._phases, self._shared, self._config, self._job = agent.phases, shared, config, job
        self._h = jax.device_put(jax.tree.map(np.array, shared.state.hyperparameters))
        self._rng, self._watch = np.random.default_rng(job.entropy), Stopwatch()
        moments = shared.state.optimizer
        if config.moments == "own" and job.number:  # The first worker's are those that are saved.
            moments = jax.tree.map(np.array, moments)
        rule = agent.phases.optimizer_rule(shared.state)
        self._optimizer = InPlaceOptimizer(rule, shared.state.params, moments)
        self._first_return = np.zeros(job.num_envs, shared.state.progress.dtype)

        self._copy = jax.jit(functools.partial(jax.tree.map, jnp.copy))
        self._prepare = jax.jit(functools.partial(prepare, agent))
        self._gradient = jax.jit(functools.partial(gradient_and_control, agent.phases))
        finish = agent.phases.finish
        self._finish = finish and jax.jit(lambda state, work: finish(state.annealed(), work))
        seeds = self._rng.integers(2**31, size=job.num_envs)
        self._actor = (
            DeviceActor(agent, env, seeds)
            if isinstance(env, DeviceEnv)
            else HostActor(agent, env, StepPolicy(agent), seeds, cores=1)
        )
        sizes = env.observation_space, self._h.rollout_length, job.num_envs
        self._shapes = lambda state: rollout_shapes(agent, state, *sizes)

    def warm_up(self) -> None:
        """Compile, on a trajectory of zeros, without changing anything."""
        state = self._state(self._read(), self._copy(self._shared.state.statistics))
        self._actor.warm_up(state.for_acting())
        shapes = self._shapes(state).trajectory
        blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        _, work, *_ = self._prepare(state, blank, self._first_return, self._key())
        self._gradient(state, work, np.int32(0))
        if self._finish:
            self._finish(state, work)
        return_free_memory()

    def run(
        self, reporter: Reporter, stop: Stop, before_rollout: Callable[[], None] = lambda: None
    ) -> None:
        """Work until all workers together have taken the run's steps."""
        shared, job, watch, held = self._shared, self._job, self._watch, collections.deque()

        def stop_or_beat() -> bool:
            shared.heartbeats[job.number] += 1
            return stop()

        while shared.total_steps < job.total_steps:
            before_rollout()
            watch.switch("transfer")
            start, weights = time.perf_counter(), self._read()
            acting = self._state(weights, self._copy(shared.state.statistics)).for_acting()
            trajectory, scores = self._actor.collect(
                acting, self._h.rollout_length, self._key(), stop_or_beat, watch
            )
            shared.steps[job.number] += scores.valid.sum()
            log = RolloutLog(scores, {"rollout_seconds": time.perf_counter() - start})
            if self._config.weights == "shared":
                weights = self._read(copy=self._config.delay > 0)
            held.append((trajectory, weights))
            if len(held) > math.ceil(self._config.delay / job.workers):
                self._learn(log, *held.popleft())
            watch.switch("logging")
            log.profile.update(watch.drain())
            reporter.add(log)

    def close(self) -> None:
        self._actor.close()

    def _learn(self, log: RolloutLog, trajectory: Trajectory, weights: Weights) -> None:
        shared, start, applying = self._shared, time.perf_counter(), 0.0
        log.diagnostics["lag"] = shared.version - int(trajectory.version[0])
        if self._phases.corrects_lag:
            weights = self._read()
        state = self._state(weights, shared.state.statistics)
        self._watch.switch("advantages")
        prepared = self._prepare(state, trajectory, self._first_return, self._key())
        statistics, work, finite, self._first_return = prepared
        if not finite:
            raise diverged("statistics")
        # The last writer wins. Whatever mixture a race leaves is of valid estimates.
        write(shared.state.statistics, statistics)

        for step in range(self._phases.steps):
            shared.heartbeats[self._job.number] += 1
            self._watch.switch("transfer")
            weights = self._read() if step else weights
            self._watch.switch("gradient")
            state = self._state(weights, statistics)
            gradient, diagnostics, control = self._gradient(state, work, np.int32(step))
            rate, enough = np.asarray(control).tolist()
            self._watch.switch("apply")
            began, norm = time.perf_counter(), norm_of(gradient)
            if not math.isfinite(norm):
                raise diverged("gradients")
            log.diagnostics.update(diagnostics, gradient_norm=norm, learning_rate=rate)
            if enough:
                break
            age = shared.version - weights.version
            size = self._config.step_size(age)
            (log.ages if size else log.dropped).append(age)
            if size:
                self._apply(gradient, norm, size * rate)
            applying += time.perf_counter() - began

        if self._finish:
            self._watch.switch("gradient")
            state = self._state(self._read(), shared.state.statistics)
            statistics, diagnostics = self._finish(state, work)
            write(shared.state.statistics, statistics)
            log.diagnostics.update(diagnostics)
        log.seconds.update(update_seconds=time.perf_counter() - start, apply_seconds=applying)

    def _apply(self, gradient: Any, norm: float, rate: float) -> None:
        shared = self._shared
        self._optimizer.apply(gradient, norm, rate)
        shared.updates[self._job.number] += 1
        refresh, every, version = self._phases.refresh, self._phases.refresh_every, shared.version
        if refresh and version // every > shared.refreshed_at // every:
            shared.refreshed_at[...] = version
            write(shared.state, refresh(shared.state))

    def _read(self, copy: bool = False) -> Weights:
        """The weights as they are now or, in `shared` mode, as they will be whenever used."""
        version, params = self._shared.version, self._shared.state.params
        return Weights(
            self._copy(params) if copy or self._config.weights == "synced" else params, version
        )

    def _state(self, weights: Weights, statistics: Any) -> AgentState:
        done = share_done(self._shared.total_steps, self._job.total_steps, self._job.earlier_totals)
        return self._shared.state._replace(
            params=weights.params,
            optimizer=None,
            statistics=statistics,
            hyperparameters=self._h,
            progress=np.float32(done),
            version=np.int32(weights.version),
        )

    def _key(self) -> np.ndarray:
        return self._rng.integers(2**32, size=2, dtype=np.uint32)


def prepare(
    agent: Agent, state: AgentState, trajectory: Trajectory, first_return: Any, key: Any
) -> Any:
    """The new statistics, the work, whether those are finite, and the next `first_return`."""
    assert agent.phases is not None
    state = state.annealed()
    if agent.last_return:
        trajectory = trajectory._replace(first_return=first_return)
        first_return = agent.last_return(state, trajectory)
    statistics, work = agent.phases.prepare(state, trajectory, key)
    return statistics, work, all_finite(statistics), first_return


def gradient_and_control(phases: Phases, state: AgentState, work: Any, step: Any) -> Any:
    """The gradient, its diagnostics, and in one array the numbers that the loop reads."""
    assert phases.learning_rate is not None
    state = state.annealed()
    gradient, diagnostics, enough = phases.gradient(state, work, step)
    return gradient, diagnostics, jnp.array([phases.learning_rate(state), enough])
