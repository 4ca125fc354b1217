"""The schedule for environments that Python steps: actors on threads, and a program that learns."""

import collections
import contextlib
import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jax.profiler import TraceAnnotation
from jax.sharding import Mesh

from ...agents import PRIORITY
from ...envs import Trajectory
from ..compilation import Compilation
from ..layout import Layout
from ..learning import Metrics, RunState, learn_and_count
from ..machine.memory import require_program_fits
from ..profiling.phases import PhaseTimer
from ..profiling.stopwatch import Stopwatch, carve, timed
from ..replay.buffer import ReplayBuffer, Sample
from ..replay.host_fed import HostFedReplay
from ..rollouts.actor_config import ActorConfig
from ..rollouts.actor_pool import ActorPool, ActorRollout
from ..rollouts.records import Rollout
from ..rollouts.stepped_from_host import on_host
from ..seeds import Stream, env_seeds, key_for
from ..stopping import Stopped, never
from .host_info import InfoOfRun
from .interface import (
    Evaluation,
    Meanwhile,
    Progress,
    RunStart,
    Snapshot,
    SpanRequest,
    padded_length,
)
from .placed_runs import PlacedRuns, read_progress
from .setup import Setup


class HostSchedule:
    """Actors collect up to `lag` batches ahead of the learner. With no lag they take turns.

    Each batch is ordered with the policy of `lag` updates before, so timing cannot change it. An
    agent with a replay buffer learns from a sample of it, and the others from the batch itself.
    The state is not donated, as actors go on acting with older ones.
    """

    def __init__(
        self, setup: Setup, mesh: Mesh, actors: ActorConfig, replay_in_host_memory: bool = False
    ) -> None:
        self._setup, self._layout, self._lag = setup, Layout(mesh), actors.lag
        self._env, self._replay_in_host_memory = on_host(setup.env), replay_in_host_memory
        # Ranks have to make the same updates, so they stop only between spans.
        self._stop = setup.stop if setup.group.size == 1 else setup.group.reporting(never)
        self._runs = PlacedRuns(self._first_state, self._layout, setup.group)
        state = self._runs.shapes.agent
        self._first_length = state.hyperparameters.rollout_length
        self._pool = ActorPool(setup.agent, state, self._env, setup.num_envs, mesh, actors)
        self._orders: collections.deque[list[Future[ActorRollout]]] = collections.deque()
        self._programs: dict[int, Compilation] = {}
        self._evaluator, self._replay = setup.evaluator(), None
        self._phases = PhaseTimer(setup.agent, self._layout, "update")
        self._phases_wanted, self._update_seconds = False, 0.0

    def open(self, seeds: np.ndarray) -> dict[str, Compilation]:
        """Open the environments, and begin to compile the programs that take their rollouts."""
        setup, state = self._setup, self._runs.shapes.agent
        shapes = self._pool.open(seeds)
        if setup.agent.replay:
            buffer = ReplayBuffer(setup.agent, self._env.observation_space, setup.num_envs)
            self._replay = HostFedReplay(
                buffer, self._replay_in_host_memory, self._layout, state, shapes.trajectory
            )
            self._runs.buffers = self._replay.placed
        others = self._replay.programs if self._replay else {}
        return {"update": self._begin_compiling(shapes), **others}

    def start(self, runs: Sequence[RunStart], meanwhile: Meanwhile) -> None:
        (run,), setup = runs, self._setup
        self._seed, self._steps, self._updates = run.seed, run.steps, run.updates
        self._info = InfoOfRun(setup.window, run.recent_measures, setup.group)
        seeds = env_seeds(run.seed, Stream.TRAINING, run.updates, setup.num_envs)
        programs = self.open(seeds)  # First, as these take the longest to compile.
        self._runs.start(runs)
        self._pool.warm_up(self._runs.state.agent)
        evaluations = self._evaluator.prepare(self._runs.shapes.agent, setup.validation.episodes)
        if setup.validation.episodes and setup.group.rank == 0:
            self._evaluator.require_room()
        meanwhile()
        for program in (programs["update"], *evaluations):
            require_program_fits(program.result(), self._layout.mesh)
        if self._replay:
            self._replay.wait_until_compiled()
        setup.group.meet()

    def advance(
        self, request: SpanRequest, watch: Stopwatch, meanwhile: Meanwhile
    ) -> list[Progress]:
        watch.switch("transfer")
        self._order_rollouts()
        with watch.phase("logging"):
            meanwhile()
        span = Progress([])
        self._phases_wanted |= request.time_phases
        most = 1 if self._setup.goal else request.updates  # The loop then sees every update.
        try:
            while len(span.updates) < most and self._steps < request.pause_at[0]:
                one = self._update(watch)
                span.updates.extend(one.updates)
                span = span._replace(failure=one.failure)
                if span.failure or self._stop():
                    break
        except Stopped:
            pass
        except Exception as error:
            span = span._replace(failure=error)
        return [self._concluded(span, watch)]

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        # Actors must not work on the evaluation's clock, or beside its simulators.
        if self._orders:
            with watch.phase("waiting"), contextlib.suppress(Exception):
                self._pool.wait(self._orders[-1], self._stop)  # A failure is raised with its batch.
        setup, state = self._setup, self._runs.state.agent
        with watch.phase("evaluation"):
            (means,) = setup.validation.means(
                self._evaluator, state, [self._seed], [self._updates], setup.group
            )
        return [Evaluation(0, self._steps, means)]

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        self._runs.keep_as_best([0])

    def change(self, run: int, floats: Mapping[str, float], rollout_length: int | None) -> None:
        self._runs.set_floats(run, floats)
        if rollout_length:
            rows, known = padded_length(rollout_length, self._first_length), len(self._programs)
            program = self._begin_compiling(self._pool.resize(rollout_length, rows))
            require_program_fits(program.result(), self._layout.mesh)
            if len(self._programs) > known:
                self._setup.group.meet()

    def snapshots(self, runs: Sequence[int]) -> list[Snapshot]:
        return [
            each._replace(recent_measures={**each.recent_measures, **self._info.recent.columns()})
            for each in self._runs.snapshots(runs)
        ]

    def close(self) -> None:
        self._pool.close()

    def _first_state(self, key: jax.Array, axis_name: str | None) -> RunState:
        agent, _, num_envs, window, *_ = self._setup
        return RunState.first(agent, key, num_envs // self._layout.mesh.size, 1, window, axis_name)

    def _learn(
        self, run: RunState, rollout: Rollout, sample: Sample | None
    ) -> tuple[RunState, Metrics, Any]:
        """The program's body. It also gives the sample's new priorities, if there are any."""
        agent, axis_name = self._setup.agent, self._layout.axis_name
        run, metrics = learn_and_count(agent, self._env, run, rollout, axis_name, sample)
        priority = metrics.pop(PRIORITY, ())
        run = run.with_progress(self._setup.earlier_totals)
        return run, jax.tree.map(lambda value: value[None], metrics), priority

    def _begin_compiling(self, rollout: Rollout) -> Compilation:
        """The program that learns from rollouts of these shapes."""
        layout, rows, axes = self._layout, rollout.scores.valid.shape[0], self._runs.axes
        if rows not in self._programs:
            sample = self._replay and self._replay.sample_shapes
            in_axes = axes, Rollout.env_axes(), sample and Sample.env_axes()
            program = layout.program(self._learn, in_axes, (axes, None, 1))
            run = layout.like(self._runs.shapes, axes)
            self._programs[rows] = Compilation(program, run, rollout, sample)
        return self._programs[rows]

    def _order_rollouts(self) -> None:
        """See that this update's rollout has been ordered, and the `lag` after it."""
        for ahead in range(self._lag + 1 - len(self._orders)):
            key = key_for(self._seed, Stream.TRAINING, self._updates, ahead)
            self._orders.append(self._pool.order(self._runs.state.agent, key, self._stop))

    def _update(self, watch: Stopwatch) -> Progress:
        watch.switch("transfer")
        self._order_rollouts()
        began = time.perf_counter()
        parts = self._pool.receive(self._orders.popleft(), self._stop, watch)
        waited, rollout, sample = time.perf_counter() - began, self._pool.join(parts), None
        if self._replay:
            key = key_for(self._seed, Stream.REPLAY, self._updates)
            sample = self._replay.add_and_sample(rollout.trajectory, key)
        self._setup.group.arrive()
        program = self._programs[rollout.scores.valid.shape[0]].result()
        with watch.paused(), TraceAnnotation("update"):
            (run, metrics, priority), seconds = timed(program, self._runs.state, rollout, sample)

        watch.switch("logging")
        metrics, fault = jax.device_get((metrics, run.fault))
        progress = read_progress(metrics, fault, self._setup.env)
        if fault.cause:  # The buffer holds the rollout that led to it, and so is not to be saved.
            self._runs.buffers = None
        for update in progress.updates:  # There is one, unless it failed.
            self._runs.state = run
            self._pool.publish(run.agent)
            if self._replay:
                self._replay.reprioritize(priority)
            self._info.note([part.rollout.scores for part in parts], update)
            self._steps, self._updates = self._steps + update.steps, self._updates + 1
            if self._phases_wanted and update.learnt:
                with watch.phase("profiling"):
                    self._time_phases((sample or rollout).trajectory, update.diagnostics)
            update.diagnostics.update(
                rollout_seconds=max(part.seconds for part in parts),
                update_seconds=seconds if update.learnt else 0.0,
                learner_wait_seconds=waited,
                actor_wait_seconds=statistics.fmean(part.waited for part in parts),
            )
        self._update_seconds += seconds
        return progress

    def _time_phases(self, batch: Trajectory, diagnostics: Mapping[str, Any]) -> None:
        def in_phases(run: RunState, batch: Trajectory) -> Any:
            return self._setup.agent.update(run.agent, batch, run.keys()[1], self._layout.axis_name)

        arguments, axes = (self._runs.state, batch), (self._runs.axes, Trajectory.env_axes())
        self._phases.measure(in_phases, arguments, axes, diagnostics, batch.valid.shape[0])
        self._pool.time_inference(self._runs.state.agent)
        self._phases_wanted = False

    def _concluded(self, span: Progress, watch: Stopwatch) -> Progress:
        """Add the episodes' `info` to a span's updates, and their time to the profile.

        A rank whose rollout ends early waits for the others in its first all-reduce. That time is
        counted as waiting, and not as part of the update.
        """
        profile, self._update_seconds = self._phases.divide(self._update_seconds), 0.0
        group, has_info = self._setup.group, self._info.any_noted
        if group.size > 1 and span.failure:  # It is about to be raised.
            return span
        with watch.phase("communication" if group.size > 1 else "logging"):
            if group.size > 1:
                waits = [update.diagnostics["learner_wait_seconds"] for update in span.updates]
                has_info, *longest = group.gather(np.array([has_info, *waits], float)).max(axis=0)
                profile = carve(profile, "waiting", sum(longest) - sum(waits), out_of=profile)
            updates = self._info.added_to(span.updates, bool(has_info))
        watch.add(profile)
        return span._replace(updates=updates)
