"""Actors on threads, whose rollouts become one trajectory on the learner's devices."""

import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ...agents import Agent, AgentState
from ...envs import HostEnv
from ..machine.cores import keep_to
from ..mesh import along, map_with_axes, own_range
from ..profiling.stopwatch import Profile, Stopwatch
from ..stopping import Stop, never
from .actor_config import ActorConfig
from .actor_placement import place_actors
from .compiled import CompiledActor
from .host import HostActor
from .host_policy import StepPolicy
from .packing import moved
from .records import Rollout
from .threads import ActorThreads


class ActorRollout(NamedTuple):
    """One actor's part of a batch."""

    rollout: Rollout
    """Its scores are on the host, with their `info`, whose keys no compiled program can know."""
    seconds: float
    waited: float
    """Seconds for which the actor was idle before it."""
    ended: float
    profile: Profile


class ActorPool:
    """Each actor has a thread and a share of the environments, and works on its own."""

    def __init__(
        self,
        agent: Agent,
        state: AgentState,
        env: HostEnv,
        num_envs: int,
        mesh: Mesh,
        config: ActorConfig,
    ) -> None:
        """Only the shapes of `state` are needed. `num_envs` is over all processes."""
        self._agent, self._shapes, self._env, self._mesh = agent, state.for_acting(), env, mesh
        self._own, self._learners = own_range(mesh, num_envs), mesh.local_devices
        self._length = self._rows = state.hyperparameters.rollout_length
        self._places = place_actors(config, mesh, env, state, self._own.stop - self._own.start)
        self._freshest = config.freshest
        self._actors: dict[int, HostActor | CompiledActor] = {}
        self._idle_since: dict[int, float] = {}
        self._newest: list[AgentState] = []
        self._threads = ActorThreads(len(self._places), env.hangs)

    def open(self, seeds: np.ndarray) -> Rollout:
        """Start this process's environments. Returns the shapes of a whole batch."""
        act = StepPolicy(self._agent, training_envs=len(seeds))
        make = CompiledActor if self._env.traceable else HostActor
        one_at_a_time = threading.Lock()  # Simulators are seldom safe to load at once.

        def open_actor(index: int, _: Stop) -> None:
            device, envs, threads, cpus = self._places[index]
            own, first = seeds[self._own][envs], self._own.start + envs.start
            keep_to(cpus)
            with one_at_a_time:
                self._actors[index] = make(self._agent, self._env, act, own, threads, first, device)

        self._threads.run(open_actor, never)
        return self.resize(self._length, self._rows)

    def warm_up(self, state: AgentState) -> None:
        """Wait until each actor's program has been compiled."""
        policies = self._policies(state)
        self._threads.run(lambda index, _: self._actors[index].warm_up(policies[index]), never)

    def resize(self, length: int, rows: int) -> Rollout:
        """Make rollouts of `length` steps, padded to `rows`. Returns the shapes of a batch."""
        self._length, self._rows = length, rows
        # Not on the actors' threads, whose few cores would be all that the compiler had.
        parts = [self._actors[i].prepare(self._shapes, rows) for i in range(len(self._places))]

        def abstract(axis: int, *parts: Any) -> jax.ShapeDtypeStruct:
            shape, sharding = self._layout(axis, parts)
            return jax.ShapeDtypeStruct(shape, parts[0].dtype, sharding=sharding)

        return _across(abstract, parts)

    def time_inference(self, state: AgentState) -> None:
        """Have the actors find what the policy takes of their time, after any rollouts on order."""
        policies = self._policies(state)
        self._threads.run(
            lambda index, _: self._actors[index].time_inference(policies[index], self._length),
            never,
        )

    def order(self, state: AgentState, key: np.ndarray, stop: Stop) -> list[Future[ActorRollout]]:
        """Have every actor make a rollout, after those that it has still to make."""
        self._newest = policies = self._policies(state)

        def collect(index: int, stop: Stop) -> ActorRollout:
            start, watch = time.perf_counter(), Stopwatch()
            policy = (self._newest if self._freshest else policies)[index]
            rollout = self._actors[index].collect(
                policy, self._length, key, stop, watch, self._rows
            )
            waited = start - self._idle_since.get(index, start)
            end = self._idle_since[index] = time.perf_counter()
            return ActorRollout(rollout, end - start, waited, end, watch.finish())

        return self._threads.submit(collect, stop)

    def publish(self, state: AgentState) -> None:
        """With `freshest`, have rollouts that are ordered but not begun act with this state."""
        if self._freshest:
            self._newest = self._policies(state)

    def wait(self, order: list[Future[ActorRollout]], stop: Stop) -> list[ActorRollout]:
        return self._threads.gather(order, stop)

    def receive(
        self, order: list[Future[ActorRollout]], stop: Stop, watch: Stopwatch
    ) -> list[ActorRollout]:
        """Wait for an order, and charge the wait to what the actors did in it, on average."""
        watch.switch(None)
        began, parts = time.perf_counter(), self.wait(order, stop)
        now = time.perf_counter()
        watch.switch("transfer")
        for part in parts:
            start = part.ended - part.seconds
            busy = max(part.ended - max(start, began), 0)
            idle = max(start - began, 0) + now - max(part.ended, began)
            watch.add(part.profile, busy / part.seconds / len(parts))
            watch.add({"waiting": idle}, 1 / len(parts))
        return parts

    def join(self, parts: list[ActorRollout]) -> Rollout:
        """The whole batch, of which each device holds a shard."""
        rollouts = [part.rollout.without_info() for part in parts]
        each = len(parts) // len(self._learners)
        shards = [
            _joined(rollouts[index * each : (index + 1) * each], learner)
            for index, learner in enumerate(self._learners)
        ]

        def place(axis: int, *parts: Any) -> jax.Array:
            return jax.make_array_from_single_device_arrays(*self._layout(axis, parts), list(parts))

        return _across(place, shards)

    def close(self) -> None:
        self._threads.close(self._close_actor)

    def _close_actor(self, index: int) -> None:
        if index in self._actors:
            self._actors.pop(index).close()

    def _policies(self, state: AgentState) -> list[AgentState]:
        """What each actor needs of the state, on its device. A learner's copy is not moved."""
        leaves, tree = jax.tree.flatten(state.for_acting())
        copies = {
            device: tree.unflatten([leaf.addressable_data(shard) for leaf in leaves])
            for shard, device in enumerate(self._learners)
        }
        for device in {place.device for place in self._places} - copies.keys():
            copies[device] = moved(copies[self._learners[0]], device)
        return [copies[place.device] for place in self._places]

    def _layout(self, axis: int, parts: Any) -> tuple[tuple[int, ...], NamedSharding]:
        shape, processes = list(parts[0].shape), self._mesh.size // len(self._learners)
        shape[axis] = processes * sum(part.shape[axis] for part in parts)
        return tuple(shape), NamedSharding(self._mesh, along(axis))


def _across(function: Any, rollouts: list[Rollout]) -> Rollout:
    """Call `function(env axis, *leaves)` on each set of matching leaves."""
    return map_with_axes(function, Rollout.env_axes(), *rollouts)


def _joined(rollouts: list[Rollout], device: Any) -> Rollout:
    """One rollout on a device. What is on the host is joined there, and so takes one transfer."""

    def join(axis: int, *parts: Any) -> Any:
        if len(parts) == 1:
            return parts[0]
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts, axis)
        return _concatenate(jax.device_put(parts, device), axis)

    return jax.device_put(_across(join, rollouts), device)


_concatenate = jax.jit(jnp.concatenate, static_argnums=1)
