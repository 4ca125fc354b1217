"""The synchronous schedule for environments that run on the host."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ..agents import Agent, AgentState
from ..envs import HostEnv, Trajectory
from .devices import along, available_cores, keep_to_share
from .host_rollout import HostActor, step_policy
from .memory import require_program_fits
from .rollout import Scores
from .schedule import (
    REPLICATED,
    TRAJECTORY,
    Iteration,
    learn,
    read_report,
    sharded,
    timed,
)
from .threads import ShardThreads


class Hosted:
    """A thread for each device steps that device's environments; the update is one program."""

    def __init__(self, agent: Agent, env: HostEnv, mesh: Mesh, length: int) -> None:
        self._agent, self._env, self._mesh, self._length = agent, env, mesh, length
        self._actors: dict[int, HostActor] = {}
        self._threads = ShardThreads(mesh.size)

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        act, cores = step_policy(self._agent), max(1, available_cores() // self._mesh.size)
        shares, copies = np.split(seeds, self._mesh.size), self._copies(state)
        one_at_a_time = threading.Lock()  # Simulators are seldom safe to load at once.

        def open_actor(shard: int, _: object) -> Trajectory:
            share, first = shares[shard], shard * len(shares[shard])
            keep_to_share(shard, self._mesh.size)
            with one_at_a_time:
                self._actors[shard] = HostActor(self._agent, self._env, act, share, cores, first)
            return self._actors[shard].rehearse(copies[shard], self._length)

        shards = self._threads.run(open_actor, lambda: False)
        shapes = self._join(shards, lambda shape, on, parts: _abstract(shape, on, parts[0]))
        update = functools.partial(learn, self._agent)
        program = sharded(update, self._mesh, (REPLICATED, TRAJECTORY, REPLICATED), REPLICATED)
        self._program = program.lower(state, shapes, np.zeros(2, np.uint32)).compile()
        require_program_fits(self._program, self._mesh)
        return ()

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        rollout_key, update_key = np.random.SeedSequence(key).generate_state(4).reshape(2, 2)
        (trajectory, scores), rollout = timed(self._collect, state, rollout_key, stop)
        (state, report), update = timed(self._program, state, trajectory, update_key)
        phases = {"rollout": rollout, "update": update}
        return Iteration(state, actors, scores, read_report(report), phases)

    def close(self) -> None:
        self._threads.close(self._close_actor)

    def _close_actor(self, shard: int) -> None:
        if shard in self._actors:
            self._actors.pop(shard).close()

    def _copies(self, state: AgentState) -> list[AgentState]:
        """Each device's own copy of a replicated state, with nothing moved."""
        state = jax.device_put(state, NamedSharding(self._mesh, REPLICATED))
        leaves, tree = jax.tree.flatten(state)
        return [
            tree.unflatten([leaf.addressable_data(shard) for leaf in leaves])
            for shard in range(self._mesh.size)
        ]

    def _collect(
        self, state: AgentState, key: np.ndarray, stop: Callable[[], bool]
    ) -> tuple[Trajectory, Scores]:
        copies = self._copies(state)

        def collect(shard: int, stop: Callable[[], bool]) -> tuple[Trajectory, Scores]:
            return self._actors[shard].collect(copies[shard], self._length, key, stop)

        shards, scores = zip(*self._threads.run(collect, stop), strict=True)
        scores = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *scores)
        return self._join(shards, self._place), scores

    def _place(self, shape: tuple[int, ...], sharding: NamedSharding, parts: Any) -> jax.Array:
        parts = jax.device_put(list(parts), list(self._mesh.devices))
        return jax.make_array_from_single_device_arrays(shape, sharding, parts)

    def _join(self, shards: Any, build: Callable[..., Any]) -> Trajectory:
        """Make each device's trajectory a shard of one, by `build(shape, sharding, parts)`."""

        def join(axis: int, *parts: Any) -> Any:
            shape = list(parts[0].shape)
            shape[axis] *= len(parts)
            return build(tuple(shape), NamedSharding(self._mesh, along(axis)), parts)

        fields = zip(Trajectory.env_axes(), *shards, strict=True)
        return Trajectory(
            *(jax.tree.map(functools.partial(join, axis), *field) for axis, *field in fields)
        )


def _abstract(shape: tuple[int, ...], sharding: NamedSharding, like: Any) -> Any:
    return jax.ShapeDtypeStruct(shape, like.dtype, sharding=sharding)
