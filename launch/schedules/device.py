"""The schedule for device environments: a whole span is one program, for one run or for many."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from ...envs import DeviceEnv, Trajectory
from ..compilation import Compilation, training_jit
from ..counters import Count
from ..layout import Layout
from ..learning import RunState
from ..machine.memory import require_program_fits
from ..machine.trace_cache import with_cached_trace
from ..profiling.phases import PhaseTimer
from ..profiling.stopwatch import Stopwatch, timed
from ..replay.buffer import Sample
from ..replay.placed import PlacedBuffers
from ..rollouts.device import act_alone
from ..trainer import SpanLimits, Trainer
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

_MOST_UPDATES, _MOST_ROWS = 1024, 2**15  # Of metrics in a span: for each run, and for all.
# A CPU trains a few runs at a time, whose batches have about so many rows and stay in its cache.
_ROWS_IN_A_CPU_BLOCK = 2**13


class _Rollouts(NamedTuple):
    length: int
    rows: int = 0
    """What they are padded to, once their length has been changed."""


class DeviceSchedule:
    """Rollouts and updates need the same devices, so `lag` gives staleness and no overlap."""

    def __init__(self, setup: Setup, layout: Layout, lag: int) -> None:
        assert isinstance(setup.env, DeviceEnv)
        self._setup, self.layout = setup, layout
        # Each run brings its own number of steps.
        self._trainer = Trainer(
            setup.agent, setup.env, setup.num_envs, 1, lag, setup.window, setup.earlier_totals
        )
        self._runs = PlacedRuns(self._trainer.init, layout, setup.group)
        if buffer := self._trainer.buffer:
            shapes = buffer.shapes(self._runs.shapes.agent, setup.num_envs)
            self._runs.buffers = PlacedBuffers(shapes, layout)
            sample = functools.partial(self._trainer.sample, axis_name=layout.axis_name)
            self._sample = layout.program(sample, (self._runs.axes,), Sample.env_axes())
        self._capacity = min(_MOST_UPDATES, max(_MOST_ROWS // (layout.population or 1), 8))
        self._first_length = self._runs.shapes.agent.hyperparameters.rollout_length
        self._rollouts = _Rollouts(self._first_length)
        self._programs: dict[int, Compilation] = {}
        self.learning_program()
        self._evaluator = setup.evaluator(layout if layout.population else layout.first_device())
        self._evaluations = self._evaluator.prepare(
            self._runs.shapes.agent, setup.validation.episodes
        )
        self._phases = PhaseTimer(
            setup.agent, layout, "vmapped" if layout.population else "training"
        )
        self._phases_wanted = False

    @property
    def programs(self) -> dict[str, Compilation]:
        """All that it runs, by name. Nothing has to be started for these to be inspected."""
        evaluations = {f"evaluation {n}": each for n, each in enumerate(self._evaluations, 1)}
        return {"span": self.learning_program(), **evaluations, **self._runs.programs}

    def start(self, runs: Sequence[RunStart], meanwhile: Meanwhile) -> None:
        meanwhile()
        require_program_fits(self.learning_program().result(), self.layout.mesh)
        self._seeds = [run.seed for run in runs]
        self._steps, self._updates = [run.steps for run in runs], [run.updates for run in runs]
        self._setup.group.meet()
        self._runs.start(runs)
        for compilation in self._evaluations:  # So that none goes on into the training's time.
            compilation.result()

    def advance(
        self, request: SpanRequest, watch: Stopwatch, meanwhile: Meanwhile
    ) -> list[Progress]:
        watch.switch("logging")
        program, count = self.learning_program().result(), len(self._seeds)
        # A population's spare places wait for ever.
        pauses = [*request.pause_at, *[0] * ((self.layout.population or 1) - count)]
        limits = self.layout.place([self._limits(request.updates, steps) for steps in pauses])
        with ThreadPoolExecutor(1, "shoal-span") as thread, watch.paused() as elapsed:
            work = thread.submit(timed, program, self._runs.whole_state, limits)
            try:
                meanwhile()
            finally:
                (self._runs.whole_state, metrics), seconds = work.result()
        watch.add({"logging": max(elapsed() - seconds, 0)})
        results = self.layout.fetch((metrics, self._runs.state.fault), range(count))
        spans = [read_progress(own, fault, self._setup.env) for own, fault in results]
        for run, span in enumerate(spans):
            self._steps[run] += sum(update.steps for update in span.updates)
            self._updates[run] += len(span.updates)
        self._phases_wanted |= request.time_phases and not self.layout.population
        if self._phases_wanted and spans[0].updates and spans[0].updates[-1].learnt:
            with watch.phase("profiling"):
                self._time_phases(spans[0].updates[-1].diagnostics)
        watch.add(self._phases.divide(seconds))
        if not self.layout.population:
            for update in spans[0].updates:
                halves = self._halves(seconds / len(spans[0].updates))
                update.diagnostics.update(halves if update.learnt else {"update_seconds": 0.0})
        return spans

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        with watch.phase("evaluation"):
            means = self._setup.validation.means(
                self._evaluator,
                self._runs.state.agent,
                self._seeds,
                self._updates,
                self._setup.group,
            )
        return [Evaluation(run, self._steps[run], means[run]) for run in runs]

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        self._runs.keep_as_best([evaluation.run for evaluation in evaluations])

    def change(self, run: int, floats: Mapping[str, float], rollout_length: int | None) -> None:
        self._runs.set_floats(run, floats)
        if rollout_length:
            assert not self.layout.population, "a population shares one length"
            rows = padded_length(rollout_length, self._first_length)
            self._rollouts, is_new = _Rollouts(rollout_length, rows), rows not in self._programs
            if is_new:
                require_program_fits(self.learning_program().result(), self.layout.mesh)
                self._setup.group.meet()

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        """In a population, have each of these runs go on from where its parent is."""
        self._runs.copy_runs(parents)

    def snapshots(self, runs: Sequence[int]) -> list[Snapshot]:
        return self._runs.snapshots(runs)

    def close(self) -> None:
        pass

    def _limits(self, updates: int, pause_at: int) -> SpanLimits:
        updates, length = min(updates, self._capacity), self._rollouts.length
        return SpanLimits(np.int32(updates), Count.of(pause_at), np.int32(length))

    def learning_program(self) -> Compilation:
        """The program of a span, for rollouts of the present size."""
        layout, axes, rows = self.layout, self._runs.axes, self._rollouts.rows
        if rows not in self._programs:
            span = functools.partial(
                self._trainer.span,
                capacity=self._capacity,
                rows=rows,
                axis_name=layout.axis_name,
                runs_axis=layout.runs_axis,
                goal=self._setup.goal,
            )
            replay = self._setup.agent.replay
            batch = replay.batch_size if replay else self._setup.num_envs * self._first_length
            block = _ROWS_IN_A_CPU_BLOCK / batch if layout.platform == "cpu" else None
            mapped = layout.mapped(span, (axes, None), (axes, None), block)
            about = self._setup.description
            about = about and repr((about, span.keywords, layout.mesh.shape, layout.population))
            traced = with_cached_trace(mapped, about)
            program = training_jit(traced, layout.platform, donate_argnums=0)
            run = layout.like(self._runs.shapes, axes)
            run = run._replace(replay=self._runs.buffers.like if self._runs.buffers else ())
            self._programs[rows] = Compilation(program, run, layout.like(self._limits(0, 0)))
        return self._programs[rows]

    def _time_phases(self, diagnostics: Mapping[str, Any]) -> None:
        agent, axis_name, (length, rows) = self._setup.agent, self.layout.axis_name, self._rollouts

        def in_phases(run: RunState, replayed: Trajectory | None) -> Any:
            with jax.named_scope("inference"):
                rollout_key, update_key = run.keys()
                actions = act_alone(agent, rows or length, run.agent, run.actors, rollout_key)
            with jax.named_scope("environment"):
                run, rollout = self._trainer.roll_out(run, rows, length, axis_name)
            batch = replayed or rollout.trajectory
            kept = rollout if replayed else ()  # Returned, so that the rollout is computed.
            return actions, run, kept, agent.update(run.agent, batch, update_key, axis_name)

        replayed = None
        if self._runs.buffers:  # Sampled apart, as the phases' programs copy what they are given.
            sample = self._phases.measure_whole("transfer", self._sample, self._runs.whole_state)
            replayed = sample.trajectory
        arguments, axes = (
            (self._runs.state, replayed),
            (self._runs.axes, replayed and Trajectory.env_axes()),
        )
        self._phases.measure(in_phases, arguments, axes, diagnostics, rows)
        self._phases_wanted = False

    def _halves(self, seconds: float) -> dict[str, float | None]:
        """An update's time as that of its rollout and the rest, once it is known how it divides."""
        phases = self._phases.divide(seconds)
        rollout = phases["environment"] + phases["inference"] if "inference" in phases else None
        update = None if rollout is None else seconds - rollout
        return {
            "rollout_seconds": rollout,
            "update_seconds": update,
            "learner_wait_seconds": rollout,
            "actor_wait_seconds": update,
        }
