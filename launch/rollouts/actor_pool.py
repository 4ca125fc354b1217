"""Actors on threads, each of which makes rollouts of its own share of the environments."""

import functools
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from ...agents import Agent, AgentState
from ...envs import HostEnv, RunError
from ..layout import Layout
from ..machine.cores import keep_to
from ..profiling.stopwatch import Profile, Stopwatch
from ..stopping import Stop, never
from .actor_placement import ActorPlace
from .compiled import CompiledActor
from .host import HostActor
from .host_policy import StepPolicy
from .packing import Flat
from .records import Rollout
from .stagger import Stagger
from .threads import ActorThreads


class ActorRollout(NamedTuple):
    """One actor's part of a batch."""

    run: int
    rollout: Rollout
    """Its scores are on the host, with their `info`, whose keys no compiled program can know."""
    seconds: float
    waited: float
    """Seconds for which the actor was idle before it."""
    ended: float
    profile: Profile


Order = list[Future[ActorRollout | None]]


class ActorPool:
    """Each actor has a thread and a share of one run's environments, and works on its own.

    So a run of a population can wait while the others go on.
    """

    def __init__(
        self,
        agent: Agent,
        env: HostEnv,
        layout: Layout,
        places: Sequence[ActorPlace],
        freshest: bool,
    ) -> None:
        self._agent, self._env, self._layout = agent, env, layout
        self._places, self._freshest = places, freshest
        self._compiled = places[0].compiled
        self._actors: dict[int, HostActor | CompiledActor] = {}
        self._idle_since: dict[int, float] = {}
        self._newest: list[Any] = []
        self._threads = ActorThreads(len(places), env.hangs)
        self.failures: dict[int, RunError] = {}
        """Those of a population's runs, none of which is to end the others."""

    def open(self, seeds: Sequence[np.ndarray], stagger: int = 0) -> None:
        """Start this process's environments, from each run's seeds for all of its own."""
        self._staggers = [Stagger(stagger, place.envs, len(seeds[0])) for place in self._places]
        act = StepPolicy(self._agent, training_envs=len(seeds[0]))
        one_at_a_time = threading.Lock()  # Simulators are seldom safe to load at once.

        def open_actor(index: int, stop: Stop) -> None:
            run, envs, device, threads, cpus, _ = self._places[index]
            keep_to(cpus)
            make = CompiledActor if self._compiled else functools.partial(HostActor, device=device)
            with one_at_a_time:
                self._actors[index] = make(
                    self._agent, self._env, act, seeds[run][envs], threads, envs.start
                )

        self._threads.run(open_actor, never)

    def resize(self, state: AgentState, length: int, rows: int) -> None:
        """Make rollouts of `length` steps, padded to `rows`, by a state of these shapes."""
        self._length, self._rows = length, rows
        # Not on the actors' threads, as the compiler would be confined to their cores.
        team: list[Any] = [*self._actors.values()]
        for actor in team:
            actor.prepare(state.for_acting(), rows, team)

    def warm_up(self, state: AgentState) -> None:
        """Wait until each actor's program has been compiled."""
        policies = self._policies(state)
        self._threads.run(lambda index, _: self._actors[index].warm_up(policies[index]), never)

    def time_inference(self, state: AgentState) -> None:
        """Have the actors find what the policy takes of their time, after any rollouts on order."""
        policies, length = self._policies(state), self._length
        self._threads.run(lambda i, _: self._actors[i].time_inference(policies[i], length), never)

    def restart(self, runs: Collection[int]) -> None:
        """Begin new episodes in these runs' environments."""

        def restart(index: int, _: Stop) -> None:
            if self._places[index].run in runs:
                self._actors[index].restart()
                self._staggers[index].restart()

        self._threads.run(restart, never)

    def change(self, values: Mapping[str, Any]) -> None:
        """Set attributes of every environment, after any rollouts on order."""

        def change(index: int, _: Stop) -> None:
            actor = self._actors[index]
            assert isinstance(actor, HostActor), "a simulator that a program calls has none"
            actor.change(values)

        self._threads.run(change, never)

    def order(self, state: AgentState, keys: Mapping[int, np.ndarray], stop: Stop) -> Order:
        """Have a rollout made of each run that has a key, after those that are still to be made."""
        self._newest = policies = self._policies(state)

        def collect(index: int, stop: Stop) -> ActorRollout | None:
            if (run := self._places[index].run) not in keys:
                return None
            start, watch, actor = time.perf_counter(), Stopwatch(), self._actors[index]
            policy, length = (self._newest if self._freshest else policies)[index], self._length
            try:
                rollout = actor.collect(policy, length, keys[run], stop, watch, self._rows)
                rollout, cut = self._staggers[index].cut(rollout, length)
                if cut.any():
                    actor.restart_some(cut)
            except RunError as error:
                if self._layout.population is None:
                    raise
                self.failures[run] = error
                return None
            waited = start - self._idle_since.get(index, start)
            end = self._idle_since[index] = time.perf_counter()
            return ActorRollout(run, rollout, end - start, waited, end, watch.finish())

        return self._threads.submit(collect, stop)

    def publish(self, state: AgentState) -> None:
        """With `freshest`, have rollouts that are ordered but not begun act with this state."""
        if self._freshest:
            self._newest = self._policies(state)

    def wait(self, order: Order, stop: Stop) -> list[ActorRollout]:
        parts = self._threads.gather(order, stop)
        return [part for part in parts if part and part.run not in self.failures]

    def receive(self, order: Order, stop: Stop, watch: Stopwatch) -> dict[int, list[ActorRollout]]:
        """Each run's parts. The wait is charged to what the actors did in it, on average."""
        watch.switch(None)
        began, parts, by_run = time.perf_counter(), self.wait(order, stop), {}
        now = time.perf_counter()
        watch.switch("transfer")
        for part in parts:
            start = part.ended - part.seconds
            busy = max(part.ended - max(start, began), 0)
            idle = max(start - began, 0) + now - max(part.ended, began)
            watch.add(part.profile, busy / part.seconds / len(parts))
            watch.add({"waiting": idle}, 1 / len(parts))
            by_run.setdefault(part.run, []).append(part)
        return by_run

    def close(self) -> None:
        self._threads.close(self._close_actor)

    def _close_actor(self, index: int) -> None:
        if index in self._actors:
            self._actors.pop(index).close()

    def _policies(self, state: AgentState) -> list[Any]:
        """What each actor needs of the state, on its device, and in the form that it takes."""
        learners, population = self._layout.mesh.local_devices, self._layout.population
        whole, shards, policies = state.for_acting(), {}, {}
        flatten = self._compiled or self._places[0].device not in learners
        if flatten:
            whole = (_flat_runs if population else Flat.of)(whole)
        for run, device in dict.fromkeys((place.run, place.device) for place in self._places):
            if population:
                shard, row = divmod(run, population // len(learners))
            else:
                shard, row = learners.index(device) if device in learners else 0, None
            if (shard, device) not in shards:
                own = jax.tree.map(functools.partial(_part_on, learners[shard]), whole)
                if self._compiled:
                    own = jax.device_get(own)
                elif device != learners[shard]:
                    own = jax.device_put(own, device)
                shards[shard, device] = own
            row_of = _row if self._compiled else _row_on_device
            own = shards[shard, device] if row is None else row_of(shards[shard, device], row)
            policies[run, device] = own.tree() if flatten and not self._compiled else own
        return [policies[place.run, place.device] for place in self._places]


def _part_on(device: Any, array: jax.Array) -> jax.Array:
    if array.sharding.num_devices == 1:
        return array.addressable_data(0)
    return next(shard.data for shard in array.addressable_shards if shard.device == device)


def _row(tree: Any, row: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[row], tree)


_flat_runs, _row_on_device = jax.jit(jax.vmap(Flat.of)), jax.jit(_row)
