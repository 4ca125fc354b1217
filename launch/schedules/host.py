"""The schedule for environments outside JAX: actors on threads, and a program that learns."""

import collections
import contextlib
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax.profiler import TraceAnnotation
from jax.sharding import Mesh

from ...agents import PRIORITY
from ...envs import Trajectory
from ..compilation import Compilation
from ..faults import Fault
from ..layout import Layout
from ..learning import RunState, learn_and_count
from ..machine.memory import require_program_fits
from ..mesh import AXIS
from ..profiling.phases import PhaseTimer
from ..profiling.stopwatch import Stopwatch, carve, timed
from ..replay.buffer import ReplayBuffer, Sample
from ..replay.host_fed import HostFedReplay
from ..rollouts.actor_config import ActorConfig
from ..rollouts.actor_placement import acting_devices, place_actors
from ..rollouts.actor_pool import ActorPool, ActorRollout, Order
from ..rollouts.joining import joined
from ..rollouts.packing import Packed
from ..rollouts.records import Rollout, rollout_shapes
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

    A population has neither lag nor buffers. One program updates all of its runs.
    """

    def __init__(
        self, setup: Setup, layout: Layout, actors: ActorConfig, replay_in_host_memory: bool = False
    ) -> None:
        self._setup, self.layout, self._actors = setup, layout, actors
        self._env = on_host(setup.env)
        # Ranks have to make the same updates, so they stop only between spans.
        self._stop = setup.stop if setup.group.size == 1 else setup.group.reporting(never)
        self._runs = PlacedRuns(self._first_state, layout, setup.group)
        state = self._runs.shapes.agent
        self._first_length = self._rows = state.hyperparameters.rollout_length
        self._batches: dict[int, Rollout] = {}
        self._programs: dict[int, Compilation] = {}
        self._replay = None
        if setup.agent.replay:
            buffer = ReplayBuffer(setup.agent, self._env.observation_space, setup.num_envs)
            trajectory = self._batch_shapes().trajectory
            self._replay = HostFedReplay(buffer, replay_in_host_memory, layout, state, trajectory)
            self._runs.buffers = self._replay.placed
        self.learning_program()
        self._player = acting_devices(actors, layout, setup.env, state)[0]
        alone = Layout(Mesh(np.array([self._player]), (AXIS,)), layout.population)
        self._evaluator = setup.evaluator(alone)
        self._phases = PhaseTimer(setup.agent, layout, "update")
        self._phases_wanted, self._update_seconds = False, 0.0
        self._opened = contextlib.ExitStack()

    @property
    def programs(self) -> dict[str, Compilation]:
        """Those of the learner, by name. Nothing has to be started for these to be inspected."""
        return {
            "update": self.learning_program(),
            **(self._replay.programs if self._replay else {}),
        }

    def learning_program(self) -> Compilation:
        """For rollouts of the present size."""
        layout, axes = self.layout, self._runs.axes
        if self._rows not in self._programs:
            sample = self._replay and self._replay.sample_shapes
            in_axes = axes, Rollout.env_axes(), sample and Sample.env_axes(), None
            # A CPU takes its runs in turn, so that none waits for another's loops.
            block = 1 if layout.platform == "cpu" else None
            program = layout.program(self._learn, in_axes, (axes, None, 1), block)
            run = layout.like(self._runs.shapes, axes)
            wanted = layout.population and layout.like(np.zeros((), bool))
            arguments = run, self._batch_shapes(), sample, wanted
            self._programs[self._rows] = Compilation(program, *arguments)
        return self._programs[self._rows]

    def start(self, runs: Sequence[RunStart], meanwhile: Meanwhile) -> None:
        setup, state = self._setup, self._runs.shapes.agent
        self._seeds = [run.seed for run in runs]
        self._steps, self._updates = [run.steps for run in runs], [run.updates for run in runs]
        self._info = [InfoOfRun(setup.window, run.recent_measures, setup.group) for run in runs]
        self._orders: collections.deque[Order] = collections.deque()
        places = place_actors(
            self._actors, self.layout, setup.env, state, setup.num_envs, len(runs)
        )
        self._pool = ActorPool(setup.agent, self._env, self.layout, places, self._actors.freshest)
        self._opened.callback(self._pool.close)
        self._pool.open(
            [env_seeds(run.seed, Stream.TRAINING, run.updates, setup.num_envs) for run in runs]
        )
        self._pool.resize(state, self._first_length, self._rows)
        self._runs.start(runs)
        self._pool.warm_up(self._runs.state.agent)
        evaluations = self._evaluator.prepare(state, setup.validation.episodes)
        if setup.validation.episodes and setup.group.rank == 0:
            self._evaluator.require_room()
        meanwhile()
        for program in (self.learning_program(), *evaluations):
            require_program_fits(program.result(), self.layout.mesh)
        if self._replay:
            self._replay.wait_until_compiled()
        setup.group.meet()

    def advance(
        self, request: SpanRequest, watch: Stopwatch, meanwhile: Meanwhile
    ) -> list[Progress]:
        spans = [Progress([]) for _ in self._seeds]

        def going() -> list[int]:
            due = (steps < end for steps, end in zip(self._steps, request.pause_at, strict=True))
            return [run for run, is_due in enumerate(due) if is_due and not spans[run].failure]

        watch.switch("transfer")
        if runs := going():
            self._order_rollouts(runs)
        with watch.phase("logging"):
            meanwhile()
        self._phases_wanted |= request.time_phases and not self.layout.population
        left = 1 if self._setup.goal else request.updates  # The loop then sees every update.
        try:
            while runs and left:
                for run, one in self._update(runs, watch).items():
                    spans[run] = Progress(spans[run].updates + one.updates, one.failure)
                runs, left = going(), 0 if self._stop() else left - 1
        except Stopped:
            pass
        except Exception as error:
            for run in runs:
                spans[run] = spans[run]._replace(failure=error)
        return self._concluded(spans, watch)

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        # Actors must not work on the evaluation's clock, or beside its simulators.
        if self._orders:
            with watch.phase("waiting"), contextlib.suppress(Exception):
                self._pool.wait(self._orders[-1], self._stop)  # A failure is raised with its batch.
        setup, state = self._setup, self._runs.state.agent.for_acting()
        seeds, updates = ([each[run] for run in runs] for each in (self._seeds, self._updates))
        with watch.phase("evaluation"):
            if self.layout.population:
                state = jax.tree.map(lambda leaf: leaf[np.array(runs)], jax.device_get(state))
                state = jax.device_put(state, self._player)
            means = setup.validation.means(self._evaluator, state, seeds, updates, setup.group)
        return [
            Evaluation(run, self._steps[run], own) for run, own in zip(runs, means, strict=True)
        ]

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        self._runs.keep_as_best([evaluation.run for evaluation in evaluations])

    def change(self, run: int, floats: Mapping[str, float], rollout_length: int | None) -> None:
        self._runs.set_floats(run, floats)
        if rollout_length:
            assert not self.layout.population, "a population shares one length"
            self._rows = padded_length(rollout_length, self._first_length)
            is_new, program = self._rows not in self._programs, self.learning_program()
            self._pool.resize(self._runs.shapes.agent, rollout_length, self._rows)
            if is_new:
                self._pool.warm_up(self._runs.state.agent)
                require_program_fits(program.result(), self.layout.mesh)
                self._setup.group.meet()

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        """Have each of these runs go on from its parent's state, with new episodes."""
        self._runs.copy_runs(parents)
        self._pool.restart(parents)
        saved = {run: self._info[parent].recent.columns() for run, parent in parents.items()}
        for run, columns in saved.items():
            self._info[run] = InfoOfRun(self._setup.window, columns, self._setup.group)

    def snapshots(self, runs: Sequence[int]) -> list[Snapshot]:
        return [
            each._replace(
                recent_measures={**each.recent_measures, **self._info[run].recent.columns()}
            )
            for run, each in zip(runs, self._runs.snapshots(runs), strict=True)
        ]

    def close(self) -> None:
        self._opened.close()

    def _first_state(self, key: jax.Array, axis_name: str | None) -> RunState:
        agent, _, num_envs, window, *_ = self._setup
        shards = self.layout.mesh.size if axis_name else 1
        return RunState.first(agent, key, num_envs // shards, 1, window, axis_name)

    def _batch_shapes(self) -> Rollout:
        if self._rows not in self._batches:
            agent, env, num_envs, *_ = self._setup
            state = self._runs.shapes.agent
            shapes = rollout_shapes(agent, state, env.observation_space, self._rows, num_envs)
            self._batches[self._rows] = self.layout.like(shapes, Rollout.env_axes())
        return self._batches[self._rows]

    def _learn(
        self, run: RunState, rollout: Rollout, sample: Sample | None, wanted: jax.Array | None
    ) -> tuple[RunState, Packed, Any]:
        """The program's body. It gives the state, its report, and any new priorities of the sample.

        In a population, a run stays as it was unless its update is `wanted` and meets no fault.
        """
        agent, axis_name = self._setup.agent, self.layout.axis_name
        new, metrics = learn_and_count(agent, self._env, run, rollout, axis_name, sample)
        priority = metrics.pop(PRIORITY, ())
        report = Packed.of((jax.tree.map(lambda value: value[None], metrics), new.fault))
        new = new.with_progress(self._setup.earlier_totals)
        if wanted is not None:
            new = optax.tree.where(wanted & (new.fault.cause == 0), new, run)
        return new, report, priority

    def _order_rollouts(self, runs: Sequence[int]) -> None:
        """See that this update's rollouts have been ordered, and the `lag` after them."""
        for ahead in range(self._actors.lag + 1 - len(self._orders)):
            keys = {
                run: key_for(self._seeds[run], Stream.TRAINING, self._updates[run], ahead)
                for run in runs
            }
            self._orders.append(self._pool.order(self._runs.state.agent, keys, self._stop))

    def _update(self, runs: Sequence[int], watch: Stopwatch) -> dict[int, Progress]:
        watch.switch("transfer")
        self._order_rollouts(runs)
        began = time.perf_counter()
        parts = self._pool.receive(self._orders.popleft(), self._stop, watch)
        waited = time.perf_counter() - began
        spans = {run: Progress([], self._pool.failures[run]) for run in runs if run not in parts}
        if not parts:
            return spans
        rollouts = {run: [part.rollout for part in own] for run, own in parts.items()}
        rollout, sample = joined(rollouts, self.layout, self._batch_shapes()), None
        if self._replay:
            key = key_for(self._seeds[0], Stream.REPLAY, self._updates[0])
            sample = self._replay.add_and_sample(rollout.trajectory, key)
        population = self.layout.population
        wanted = population and self.layout.place([run in parts for run in range(population)])
        self._setup.group.arrive()
        program = self.learning_program().result()
        with watch.paused(), TraceAnnotation("update"):
            arguments = self._runs.state, rollout, sample, wanted
            (state, report, priority), seconds = timed(program, *arguments)

        watch.switch("logging")
        self._update_seconds += seconds
        for run, own in zip(parts, self.layout.fetch(report, list(parts)), strict=True):
            metrics, fault = own.download()
            spans[run] = self._counted(run, metrics, fault, parts[run], seconds, waited)
        if population or spans[0].updates:
            self._runs.state = state
            self._pool.publish(state.agent)
            if self._replay:
                self._replay.reprioritize(priority)
        else:  # The buffer holds the rollout that led to the fault, and so is not to be saved.
            self._runs.buffers = None
        if self._phases_wanted and spans[0].updates and spans[0].updates[0].learnt:
            with watch.phase("profiling"):
                self._time_phases((sample or rollout).trajectory, spans[0].updates[0].diagnostics)
        return spans

    def _counted(
        self,
        run: int,
        metrics: Mapping[str, np.ndarray],
        fault: Fault,
        parts: Sequence[ActorRollout],
        seconds: float,
        waited: float,
    ) -> Progress:
        """Take in one run's report of an update that took `seconds`, after a wait for `parts`."""
        progress = read_progress(metrics, fault, self._setup.env)
        for update in progress.updates:  # There is one, unless it failed.
            self._info[run].note([part.rollout.scores for part in parts], update)
            self._steps[run] += update.steps
            self._updates[run] += 1
            update.diagnostics.update(
                rollout_seconds=max(part.seconds for part in parts),
                update_seconds=seconds if update.learnt else 0.0,
                learner_wait_seconds=waited,
                actor_wait_seconds=statistics.fmean(part.waited for part in parts),
            )
        return progress

    def _time_phases(self, batch: Trajectory, diagnostics: Mapping[str, Any]) -> None:
        def in_phases(run: RunState, batch: Trajectory) -> Any:
            return self._setup.agent.update(run.agent, batch, run.keys()[1], self.layout.axis_name)

        arguments, axes = (self._runs.state, batch), (self._runs.axes, Trajectory.env_axes())
        self._phases.measure(in_phases, arguments, axes, diagnostics, batch.valid.shape[0])
        self._pool.time_inference(self._runs.state.agent)
        self._phases_wanted = False

    def _concluded(self, spans: list[Progress], watch: Stopwatch) -> list[Progress]:
        """Add the episodes' `info` to the spans' updates, and their time to the profile.

        A rank whose rollout ends early waits for the others in its first all-reduce. That time is
        counted as waiting, and not as part of the update.
        """
        profile, self._update_seconds = self._phases.divide(self._update_seconds), 0.0
        group, has_info = self._setup.group, any(info.any_noted for info in self._info)
        if group.size > 1 and spans[0].failure:  # It is about to be raised.
            return spans
        with watch.phase("communication" if group.size > 1 else "logging"):
            if group.size > 1:
                waits = [update.diagnostics["learner_wait_seconds"] for update in spans[0].updates]
                has_info, *longest = group.gather(np.array([has_info, *waits], float)).max(axis=0)
                profile = carve(profile, "waiting", sum(longest) - sum(waits), out_of=profile)
            spans = [
                span._replace(updates=info.added_to(span.updates, bool(has_info)))
                for span, info in zip(spans, self._info, strict=True)
            ]
        watch.add(profile)
        return spans
