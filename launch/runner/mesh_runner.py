"""The runner of one run or of many, for every kind of environment, on a mesh of devices."""

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax

from ...envs import DeviceEnv
from ..compilation import Compilation, unoptimised_jit
from ..counters import share_done
from ..layout import Layout
from ..machine.memory import require_program_fits, return_free_memory
from ..mesh import place
from ..profiling.stopwatch import Stopwatch
from ..seeds import root_key
from ..state import RunState
from .device_source import DeviceSource
from .host_source import HostSource
from .interface import Changes, Position, Source, SpanRequest, WhileWaiting, padded_length
from .reports import Evaluation, Span
from .setup import Setup

_NOT_INHERITED = ("steps", "total_steps", "updates", "key", "fault")


class MeshRunner:
    """A `Runner`. Its programs begin to compile at once, and serve any number of `start`s."""

    state: RunState
    """On the devices, with a first axis of runs if the layout has a population."""

    def __init__(self, setup: Setup, layout: Layout) -> None:
        self._setup, self.layout, self._axes = setup, layout, RunState.env_axes()
        first = functools.partial(setup.first_state, axis_name=layout.axis_name)
        program = unoptimised_jit(layout.mapped(first, None, self._axes))
        self._init = Compilation(program, *layout.like((root_key(0), setup.env_parameters)))
        self._shapes: RunState = layout.shapes_of_one(self._init.outputs)
        policies, flag = layout.like((self._shapes.policy, np.zeros((), bool)))
        choose = unoptimised_jit(layout.mapped(optax.tree.where, None, None))
        self._choose = Compilation(choose, flag, policies, policies)
        self.source: Source = (HostSource if setup.hosted else DeviceSource)(
            setup, layout, self._shapes
        )
        self._evaluator = setup.evaluator(self.source.evaluation_layout)
        self._evaluations = self._evaluator.prepare(
            self._shapes.agent, setup.validation.episodes, self._shapes.env_parameters
        )

    @property
    def programs(self) -> dict[str, Compilation]:
        """By name. Nothing has to be started for these to be inspected."""
        evaluations = {f"evaluation {n}": each for n, each in enumerate(self._evaluations, 1)}
        own = {"init": self._init, "keep the best": self._choose}
        return self.source.programs | evaluations | own

    def new_states(self, seeds: Sequence[int], changes: Sequence[Changes]) -> list[RunState]:
        first = self._setup.env_parameters
        inputs = [
            (root_key(seed), _with_values(first, own.env))
            for seed, own in zip(seeds, changes, strict=True)
        ]
        self._setup.group.meet()
        states = self._to_host(self._init.result()(*self.layout.place(inputs)), range(len(seeds)))
        self._unbegun = copy.deepcopy(states[0])  # Its arrays are views of the population's.
        return states

    def start(
        self, states: Sequence[RunState], changes: Sequence[Changes], while_waiting: WhileWaiting
    ) -> None:
        setup, source = self._setup, self.source
        self._positions, self._env_changes = list(map(Position.of, states)), changes[0].env
        source.open(states, self._positions, changes[0])
        self.state = self._unbegun  # An earlier wave's buffers make room first.
        self.state = self._to_devices(list(map(self._with_progress, states)))
        if source.buffers:
            self.state = self.state._replace(
                replay=source.buffers.start([state.replay for state in states])
            )
        for run, own in enumerate(changes):
            self._set(run, own)
        source.warm_up(self.state)
        if setup.validation.episodes and setup.group.rank == 0:
            self._evaluator.require_room()
        while_waiting()
        programs = [each.result() for each in (source.learning_program(), *self._evaluations)]
        return_free_memory()
        for program in programs:
            require_program_fits(program, self.layout.mesh)
        self._resize(changes[0].rollout_length)
        setup.group.meet()

    def advance(
        self, request: SpanRequest, watch: Stopwatch, while_waiting: WhileWaiting
    ) -> list[Span]:
        best, training = self.state.best, self.state._replace(best=())
        state, spans = self.source.advance(training, request, watch, while_waiting)
        self.state = state._replace(best=best)
        return spans

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        self.source.settle(watch)
        setup, policies = self._setup, self.state.agent.for_acting()
        with watch.phase("evaluation"):
            if isinstance(setup.env, DeviceEnv):  # One program plays for all the runs.
                players, parameters = range(len(self._positions)), self.state.env_parameters
            else:
                players, parameters = runs, self._env_changes
                if self.layout.population:
                    own = jax.tree.map(lambda leaf: leaf[np.array(runs)], jax.device_get(policies))
                    policies = jax.device_put(own, self.source.evaluation_layout.mesh.devices[0])
            counts = [(self._positions[run].seed, self._positions[run].updates) for run in players]
            means = setup.validation.means(
                self._evaluator, policies, counts, setup.group, parameters
            )
        by_run = dict(zip(players, means, strict=True))
        return [Evaluation(run, self._positions[run].steps, by_run[run]) for run in runs]

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        chosen = np.isin(np.arange(len(self._positions)), [each.run for each in evaluations])
        arguments = self.layout.place(list(chosen)), self.state.policy, self.state.best
        self.state = self.state._replace(best=self._choose.result()(*arguments))

    def change(self, run: int, changes: Changes) -> None:
        self._set(run, changes)
        if changes.env != self._env_changes:
            self._env_changes = changes.env
            self.source.change_env(changes.env)
        self._resize(changes.rollout_length)

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        """A copy keeps its own counts and key. Environments on the host begin new episodes."""
        states, buffers = self.fetch(range(len(self._positions))), self.state.replay
        copies = {}
        for run, parent in parents.items():
            own = {name: getattr(states[run], name) for name in _NOT_INHERITED}
            twin = states[parent]._replace(**own)
            copies[run] = twin if twin.actors else twin.with_episodes_of(self._unbegun)
        self.state = self._to_devices([copies.get(run, own) for run, own in enumerate(states)])
        self.state = self.state._replace(replay=self.layout.copy_runs(parents, buffers))
        self.source.restart(copies)

    def fetch(self, runs: Sequence[int]) -> list[RunState]:
        """A run with a `Fault` gives no buffer, as that holds the rollout which led to it."""
        states, buffers = [], self.source.buffers
        for run, state in zip(runs, self._to_host(self.state, runs), strict=True):
            if buffers and not state.fault.cause:
                read = functools.partial(buffers.parts, self.state.replay, run)
                state = state._replace(replay=read)
            states.append(self.source.completed(run, state))
        return states

    def close(self) -> None:
        self.source.close()

    def _to_host(self, state: RunState, runs: Sequence[int]) -> list[RunState]:
        return self.layout.fetch(self._setup.group.whole(state._replace(replay=())), runs)

    def _to_devices(self, states: Sequence[RunState]) -> RunState:
        names = self._shapes.recent.means
        small = [state._replace(replay=(), recent=state.recent.only(names)) for state in states]
        return self.layout.place(small, self._axes)

    def _with_progress(self, state: RunState) -> RunState:
        if state.actors:  # On the device, each rollout sets this itself.
            return state
        done = share_done(int(state.steps), int(state.total_steps), self._setup.earlier_totals)
        progress = np.asarray(done, state.agent.progress.dtype)
        return state._replace(agent=state.agent._replace(progress=progress))

    def _set(self, run: int, changes: Changes) -> None:
        """Only the arrays that change come to the host and go back."""

        def with_value(placed: jax.Array, value: Any) -> jax.Array:
            values = np.array(placed)
            values[run if self.layout.population else ()] = value
            return place(values, placed.sharding)  # pyright: ignore[reportArgumentType]

        h, parameters = self.state.agent.hyperparameters, self.state.env_parameters
        if changes.floats:
            floats = {k: with_value(getattr(h, k), v) for k, v in changes.floats.items()}
            agent = self.state.agent._replace(hyperparameters=dataclasses.replace(h, **floats))
            self.state = self.state._replace(agent=agent)
        if parameters:
            changed = {k: with_value(parameters[k], v) for k, v in changes.env.items()}
            self.state = self.state._replace(env_parameters=parameters | changed)

    def _resize(self, length: int | None) -> None:
        if not length:
            return
        assert not self.layout.population, "a population shares one length"
        before = self.source.learning_program()
        first = self._shapes.agent.hyperparameters.rollout_length
        self.source.resize(length, padded_length(length, first))
        if (program := self.source.learning_program()) is not before:
            self.source.warm_up(self.state)
            require_program_fits(program.result(), self.layout.mesh)
            self._setup.group.meet()


def _with_values(arrays: Mapping[str, np.ndarray], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(values.get(name, old), old.dtype) for name, old in arrays.items()}
