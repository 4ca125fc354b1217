"""Rollouts of environments outside JAX: actors on threads, and a program that learns."""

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
from ...envs import Trajectory, with_parameters
from ..compilation import Compilation
from ..faults import Fault
from ..layout import Layout
from ..mesh import AXIS
from ..profiling.phases import PhaseTimer
from ..profiling.stopwatch import Stopwatch, carve, timed
from ..replay.buffer import ReplayBuffer, Sample
from ..replay.host_fed import HostFedReplay
from ..rollouts.actor_placement import acting_devices, place_actors
from ..rollouts.actor_pool import ActorPool, ActorRollout, Order
from ..rollouts.joining import joined
from ..rollouts.packing import Packed
from ..rollouts.records import Rollout, rollout_shapes
from ..rollouts.stepped_from_host import on_host
from ..seeds import Stream, env_seeds, key_for
from ..state import RunState
from ..stopping import Stopped, never
from ..update import learn_and_count
from .host_info import HostInfo
from .interface import Changes, Position, Source, SpanRequest, WhileWaiting
from .reports import Span, read_span
from .setup import Setup


class HostSource(Source):
    """Actors collect up to `lag` batches ahead of the learner. With no lag they take turns.

    Each batch is ordered with the policy of `lag` updates before, so timing cannot change it. An
    agent with a replay buffer learns from a sample of it, and the others from the batch itself.
    The state is not donated, as actors go on acting with older ones.

    A population has neither lag nor buffers. One program updates all of its runs.
    """

    def __init__(self, setup: Setup, layout: Layout, shapes: RunState) -> None:
        self._setup, self._layout, self._shapes = setup, layout, shapes
        self._env, self._actors, self._axes = on_host(setup.env), setup.actors, RunState.env_axes()
        # Ranks have to make the same updates, so they stop only between spans.
        self._stop = setup.stop if setup.group.size == 1 else setup.group.reporting(never)
        state = shapes.agent
        self._rows = state.hyperparameters.rollout_length
        self._batches: dict[int, Rollout] = {}
        self._programs: dict[int, Compilation] = {}
        self._replay = None
        if setup.agent.replay:
            buffer = ReplayBuffer(setup.agent, self._env.observation_space, setup.num_envs)
            trajectory = self._batch_shapes().trajectory
            self._replay = HostFedReplay(
                buffer, setup.replay_in_host_memory, layout, state, trajectory
            )
            self.buffers = self._replay.placed
        self.learning_program()
        player = acting_devices(self._actors, layout, setup.env, state)[0]
        self.evaluation_layout = Layout(Mesh(np.array([player]), (AXIS,)), layout.population)
        self._phases = PhaseTimer(setup.agent, layout, "update")
        self._phases_wanted, self._update_seconds = False, 0.0
        self._opened = contextlib.ExitStack()

    @property
    def programs(self) -> dict[str, Compilation]:
        return {
            "update": self.learning_program(),
            **(self._replay.programs if self._replay else {}),
        }

    def learning_program(self) -> Compilation:
        layout, axes = self._layout, self._axes
        if self._rows not in self._programs:
            sample = self._replay and self._replay.sample_shapes
            in_axes = axes, Rollout.env_axes(), sample and Sample.env_axes(), None
            # A CPU takes its runs in turn, so that none waits for another's loops.
            block = 1 if layout.platform == "cpu" else None
            program = layout.program(self._learn, in_axes, (axes, None, 1), block)
            run = layout.like(self._shapes, axes)
            wanted = layout.population and layout.like(np.zeros((), bool))
            arguments = run, self._batch_shapes(), sample, wanted
            self._programs[self._rows] = Compilation(program, *arguments)
        return self._programs[self._rows]

    def open(self, states: Sequence[RunState], positions: list[Position], changes: Changes) -> None:
        setup, shapes, self._positions = self._setup, self._shapes.agent, positions
        self._info = [HostInfo(state.recent, setup.group) for state in states]
        self._orders: collections.deque[Order] = collections.deque()
        places = place_actors(
            self._actors, self._layout, setup.env, shapes, setup.num_envs, len(states)
        )
        env = with_parameters(self._env, changes.env)
        self._pool = ActorPool(setup.agent, env, self._layout, places, self._actors.freshest)
        self._opened.callback(self._pool.close)
        seeds = [
            env_seeds(run.seed, Stream.TRAINING, run.updates, setup.num_envs) for run in positions
        ]
        self._pool.open(seeds, setup.stagger)
        self.resize(self._rows, self._rows)

    def warm_up(self, state: RunState) -> None:
        self._pool.warm_up(state.agent)
        if self._replay:
            self._replay.wait_until_compiled()

    def advance(
        self, state: RunState, request: SpanRequest, watch: Stopwatch, while_waiting: WhileWaiting
    ) -> tuple[RunState, list[Span]]:
        spans = [Span([]) for _ in self._positions]
        # They are held apart, as only the buffer is donated.
        self._state, self._buffer = state._replace(replay=()), state.replay

        def going() -> list[int]:
            ends = enumerate(zip(self._positions, request.pause_at, strict=True))
            return [run for run, (at, end) in ends if at.steps < end and not spans[run].failure]

        watch.switch("transfer")
        if runs := going():
            self._order_rollouts(runs)
        with watch.phase("logging"):
            while_waiting()
        self._phases_wanted |= request.time_phases and not self._layout.population
        left = 1 if self._setup.goal else request.updates  # The loop then sees every update.
        try:
            while runs and left:
                for run, one in self._update(runs, watch).items():
                    spans[run] = Span(spans[run].updates + one.updates, one.failure)
                runs, left = going(), 0 if self._stop() else left - 1
        except Stopped:
            pass
        except Exception as error:
            for run in runs:
                spans[run] = spans[run]._replace(failure=error)
        return self._state._replace(replay=self._buffer), self._with_info(spans, watch)

    def resize(self, length: int, rows: int) -> None:
        self._rows = rows
        self.learning_program()
        self._pool.resize(self._shapes.agent, length, rows)

    def change_env(self, values: Mapping[str, Any]) -> None:
        self._pool.change(values)

    def restart(self, states: Mapping[int, RunState]) -> None:
        self._pool.restart(states)
        for run, state in states.items():
            self._info[run] = HostInfo(state.recent, self._setup.group)

    def completed(self, run: int, state: RunState) -> RunState:
        return state._replace(recent=self._info[run].beside(state.recent))

    def settle(self, watch: Stopwatch) -> None:
        if self._orders:
            with watch.phase("waiting"), contextlib.suppress(Exception):
                self._pool.wait(self._orders[-1], self._stop)  # A failure is raised with its batch.

    def close(self) -> None:
        self._opened.close()

    def _batch_shapes(self) -> Rollout:
        if self._rows not in self._batches:
            agent, env, num_envs, *_ = self._setup
            state = self._shapes.agent
            shapes = rollout_shapes(agent, state, env.observation_space, self._rows, num_envs)
            self._batches[self._rows] = self._layout.like(shapes, Rollout.env_axes())
        return self._batches[self._rows]

    def _learn(
        self, run: RunState, rollout: Rollout, sample: Sample | None, wanted: jax.Array | None
    ) -> tuple[RunState, Packed, Any]:
        """The program's body. It gives the state, its report, and any new priorities of the sample.

        In a population, a run stays as it was unless its update is `wanted` and meets no fault.
        """
        agent, axis_name = self._setup.agent, self._layout.axis_name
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
            at = {run: self._positions[run] for run in runs}
            keys = {
                run: key_for(at[run].seed, Stream.TRAINING, at[run].updates, ahead) for run in at
            }
            self._orders.append(self._pool.order(self._state.agent, keys, self._stop))

    def _update(self, runs: Sequence[int], watch: Stopwatch) -> dict[int, Span]:
        watch.switch("transfer")
        self._order_rollouts(runs)
        began = time.perf_counter()
        parts = self._pool.receive(self._orders.popleft(), self._stop, watch)
        waited = time.perf_counter() - began
        spans = {run: Span([], self._pool.failures[run]) for run in runs if run not in parts}
        if not parts:
            return spans
        rollouts = {run: [part.rollout for part in own] for run, own in parts.items()}
        rollout, sample = joined(rollouts, self._layout, self._batch_shapes()), None
        if self._replay:
            key = key_for(self._positions[0].seed, Stream.REPLAY, self._positions[0].updates)
            self._buffer, sample = self._replay.add_and_sample(
                self._buffer, rollout.trajectory, key
            )
        population = self._layout.population
        wanted = population and self._layout.place([run in parts for run in range(population)])
        self._setup.group.arrive()
        program = self.learning_program().result()
        with watch.paused(), TraceAnnotation("update"):
            arguments = self._state, rollout, sample, wanted
            (state, report, priority), seconds = timed(program, *arguments)

        watch.switch("logging")
        self._update_seconds += seconds
        for run, own in zip(parts, self._layout.fetch(report, list(parts)), strict=True):
            metrics, fault = own.download()
            spans[run] = self._counted(run, metrics, fault, parts[run], seconds, waited)
        if population or spans[0].updates:
            self._state = state
            self._pool.publish(state.agent)
            if self._replay:
                self._buffer = self._replay.reprioritize(self._buffer, priority)
        else:
            self._state = self._state._replace(fault=state.fault)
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
    ) -> Span:
        """Take in one run's report of an update that took `seconds`, after a wait for `parts`."""
        span = read_span(metrics, fault, self._setup.env)
        self._positions[run].add(span.updates)
        for update in span.updates:  # There is one, unless it failed.
            self._info[run].note([part.rollout.scores for part in parts], update)
            update.diagnostics.update(
                rollout_seconds=max(part.seconds for part in parts),
                update_seconds=seconds if update.learnt else 0.0,
                learner_wait_seconds=waited,
                actor_wait_seconds=statistics.fmean(part.waited for part in parts),
            )
        return span

    def _time_phases(self, batch: Trajectory, diagnostics: Mapping[str, Any]) -> None:
        def in_phases(run: RunState, batch: Trajectory) -> Any:
            return self._setup.agent.update(run.agent, batch, run.keys()[1], self._layout.axis_name)

        arguments, axes = (self._state, batch), (self._axes, Trajectory.env_axes())
        self._phases.measure(in_phases, arguments, axes, diagnostics, batch.valid.shape[0])
        self._pool.time_inference(self._state.agent)
        self._phases_wanted = False

    def _with_info(self, spans: list[Span], watch: Stopwatch) -> list[Span]:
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
