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
from ..machine.cores import keep_to_share, usable_threads
from ..mesh import along, map_with_axes, own_range
from ..profiling.stopwatch import Profile, Stopwatch
from ..stopping import Stop, never
from .actor_config import ActorConfig, acting_devices
from .host import HostActor
from .host_policy import StepPolicy
from .records import Rollout, Scores
from .threads import ActorThreads


class ActorRollout(NamedTuple):
    """One actor's part of a batch."""

    rollout: Rollout
    seconds: float
    waited: float
    """Seconds for which the actor was idle before it."""
    ended: float
    profile: Profile
    scores: Scores
    """On the host, and with their `info`, whose keys no compiled program can know."""


class ActorPool:
    """Each actor has a thread and an equal share of the environments, and works on its own."""

    def __init__(
        self, agent: Agent, env: HostEnv, mesh: Mesh, length: int, config: ActorConfig
    ) -> None:
        self._agent, self._env, self._mesh = agent, env, mesh
        self._length = self._rows = length
        self._devices, self._freshest = acting_devices(config, mesh), config.freshest
        self._learners = mesh.local_devices
        self._actors: dict[int, HostActor] = {}
        self._idle_since: dict[int, float] = {}
        self._newest: list[AgentState] = []
        self._threads = ActorThreads(len(self._devices), env.hangs)

    def open(self, state: AgentState, seeds: np.ndarray) -> Rollout:
        """Start this process's environments. From a state's shapes, give those of a whole batch."""
        own = own_range(self._mesh, len(seeds))
        count, act = len(self._devices), StepPolicy(self._agent, training_envs=len(seeds))
        parts, cores = np.split(seeds[own], count), max(1, usable_threads() // count)
        one_at_a_time = threading.Lock()  # Simulators are seldom safe to load at once.

        def open_actor(index: int, _: Stop) -> Rollout:
            part, first = parts[index], own.start + index * len(parts[index])
            keep_to_share(index, count)
            with one_at_a_time:
                self._actors[index] = HostActor(
                    self._agent, self._env, act, part, cores, first, self._devices[index]
                )
            return self._actors[index].shapes(state.for_acting(), self._length)

        def abstract(axis: int, *parts: Any) -> jax.ShapeDtypeStruct:
            shape, sharding = self._layout(axis, parts)
            return jax.ShapeDtypeStruct(shape, parts[0].dtype, sharding=sharding)

        self._shapes = _across(abstract, self._threads.run(open_actor, never))
        return self._shapes

    def warm_up(self, state: AgentState) -> None:
        """Compile each actor's policy."""
        policies = self._policies(state)
        self._threads.run(lambda index, _: self._actors[index].warm_up(policies[index]), never)

    def resize(self, length: int, rows: int) -> Rollout:
        """Make rollouts of `length` steps, padded to `rows`. Returns the shapes of a batch."""
        self._length, self._rows = length, rows
        more = rows - self._shapes.scores.valid.shape[0]

        def longer(axis: int, leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            return leaf.update(shape=(leaf.shape[0] + more, *leaf.shape[1:])) if axis else leaf

        return _across(longer, [self._shapes])

    def order(self, state: AgentState, key: np.ndarray, stop: Stop) -> list[Future[ActorRollout]]:
        """Have every actor make a rollout, after those that it has still to make."""
        self._newest = policies = self._policies(state)

        def collect(index: int, stop: Stop) -> ActorRollout:
            start, watch = time.perf_counter(), Stopwatch()
            policy = (self._newest if self._freshest else policies)[index]
            rollout = self._actors[index].collect(
                policy, self._length, key, stop, watch, self._rows
            )
            learner = self._learners[index * len(self._learners) // len(self._devices)]
            placed = jax.device_put(rollout.without_info(), learner)
            waited = start - self._idle_since.get(index, start)
            end = self._idle_since[index] = time.perf_counter()
            return ActorRollout(placed, end - start, waited, end, watch.finish(), rollout.scores)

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
        shards, each = [part.rollout for part in parts], len(parts) // len(self._learners)
        if each > 1:
            shards = [_concatenate(shards[i : i + each]) for i in range(0, len(shards), each)]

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
        for device in set(self._devices) - copies.keys():
            copies[device] = jax.device_put(copies[self._learners[0]], device)
        return [copies[device] for device in self._devices]

    def _layout(self, axis: int, parts: Any) -> tuple[tuple[int, ...], NamedSharding]:
        shape = list(parts[0].shape)
        shape[axis] *= len(parts) * self._mesh.size // len(self._learners)
        return tuple(shape), NamedSharding(self._mesh, along(axis))


def _across(function: Any, rollouts: list[Rollout]) -> Rollout:
    """Call `function(env axis, *leaves)` on each set of matching leaves."""
    return map_with_axes(function, Rollout.env_axes(), *rollouts)


@jax.jit
def _concatenate(rollouts: list[Rollout]) -> Rollout:
    return _across(lambda axis, *parts: jnp.concatenate(parts, axis), rollouts)
