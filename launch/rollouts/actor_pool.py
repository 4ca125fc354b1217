"""Actors on threads, whose rollouts become one trajectory on the learner's devices."""

import functools
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ...agents import Agent, AgentState
from ...envs import HostEnv, Trajectory
from ..machine.cores import available_cores, keep_to_share
from ..mesh import along, own_range, replicate
from ..profiling.stopwatch import Profile, Stopwatch
from .actor_config import ActorConfig, acting_devices
from .host import HostActor, step_policy
from .records import Scores, Stop, acting_part
from .threads import ActorThreads


class Share(NamedTuple):
    """One actor's part of a batch."""

    trajectory: Trajectory
    scores: Scores
    seconds: float
    waited: float
    """Seconds for which the actor was idle before it."""
    ended: float
    profile: Profile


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
        self._threads = ActorThreads(len(self._devices))

    def open(self, state: AgentState, seeds: np.ndarray) -> Trajectory:
        """Start this process's environments and compile. Returns the shapes of a whole batch."""
        own = own_range(self._mesh, len(seeds))
        count, act, policies = len(self._devices), step_policy(self._agent), self._policies(state)
        shares, cores = np.split(seeds[own], count), max(1, available_cores() // count)
        one_at_a_time = threading.Lock()  # Simulators are seldom safe to load at once.

        def open_actor(index: int, _: Stop) -> Trajectory:
            share, first = shares[index], own.start + index * len(shares[index])
            keep_to_share(index, count)
            with one_at_a_time:
                self._actors[index] = HostActor(
                    self._agent, self._env, act, share, cores, first, self._devices[index]
                )
            return self._actors[index].rehearse(policies[index], self._length)

        def abstract(axis: int, *parts: Any) -> jax.ShapeDtypeStruct:
            shape, sharding = self._layout(axis, parts)
            return jax.ShapeDtypeStruct(shape, parts[0].dtype, sharding=sharding)

        self._shapes = _across(abstract, self._threads.run(open_actor, lambda: False))
        return self._shapes

    def resize(self, length: int, rows: int) -> Trajectory:
        """Make rollouts of `length` steps, padded to `rows`. Returns the shapes of a batch."""
        self._length, self._rows = length, rows
        more = rows - self._shapes.valid.shape[0]

        def longer(axis: int, leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            return leaf.update(shape=(leaf.shape[0] + more, *leaf.shape[1:])) if axis else leaf

        return _across(longer, [self._shapes])

    def order(self, state: AgentState, key: np.ndarray, stop: Stop) -> list[Future[Share]]:
        """Have every actor make a rollout, after those that it has still to make."""
        self._newest = policies = self._policies(state)

        def collect(index: int, stop: Stop) -> Share:
            start, watch = time.perf_counter(), Stopwatch()
            policy = (self._newest if self._freshest else policies)[index]
            trajectory, scores = self._actors[index].collect(
                policy, self._length, key, stop, watch, self._rows
            )
            learner = self._learners[index * len(self._learners) // len(self._devices)]
            trajectory = jax.device_put(trajectory, learner)
            waited = start - self._idle_since.get(index, start)
            end = self._idle_since[index] = time.perf_counter()
            return Share(trajectory, scores, end - start, waited, end, watch.finish())

        return self._threads.submit(collect, stop)

    def receive(self, order: list[Future[Share]], stop: Stop, watch: Stopwatch) -> list[Share]:
        """Wait for an order, and charge the wait to what the actors did in it, on average."""
        watch.switch(None)
        began, shares = time.perf_counter(), self._threads.gather(order, stop)
        now = time.perf_counter()
        watch.switch("transfer")
        for share in shares:
            start = share.ended - share.seconds
            busy = max(share.ended - max(start, began), 0)
            idle = max(start - began, 0) + now - max(share.ended, began)
            watch.add(share.profile, busy / share.seconds / len(shares))
            watch.add({"waiting": idle}, 1 / len(shares))
        return shares

    def join(self, shares: list[Share]) -> tuple[Trajectory, Scores]:
        """The whole batch, of which each device holds a shard, and this process's scores."""
        shards, each = [share.trajectory for share in shares], len(shares) // len(self._learners)
        if each > 1:
            shards = [_concatenate(shards[i : i + each]) for i in range(0, len(shards), each)]

        def place(axis: int, *parts: Any) -> jax.Array:
            return jax.make_array_from_single_device_arrays(*self._layout(axis, parts), list(parts))

        scores = [share.scores for share in shares]
        return _across(place, shards), jax.tree.map(lambda *parts: np.hstack(parts), *scores)

    def close(self) -> None:
        self._threads.close(self._close_actor)

    def _close_actor(self, index: int) -> None:
        if index in self._actors:
            self._actors.pop(index).close()

    def _policies(self, state: AgentState) -> list[AgentState]:
        """What each actor needs of the state, on its device. A learner's copy is not moved."""
        leaves, tree = jax.tree.flatten(replicate(acting_part(state), self._mesh))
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


def _across(function: Any, trajectories: list[Trajectory]) -> Trajectory:
    """Call `function(env axis, *leaves)` on each set of matching leaves."""
    fields = zip(Trajectory.env_axes(), *trajectories, strict=True)
    return Trajectory(
        *(jax.tree.map(functools.partial(function, axis), *field) for axis, *field in fields)
    )


@jax.jit
def _concatenate(trajectories: list[Trajectory]) -> Trajectory:
    return _across(lambda axis, *parts: jnp.concatenate(parts, axis), trajectories)
