"""The synchronous schedule: every device rolls out its environments, then all update together."""

import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..agents import Agent, AgentState
from ..envs import DeviceEnv, HostEnv, RunError, Trajectory
from ..envs.interface import Env
from . import device_rollout
from .devices import AXIS, along, available_cores, split
from .host_rollout import HostActor, step_policy
from .memory import require_program_fits
from .rollout import Scores, Stopped

_REPLICATED = PartitionSpec()
_TRAJECTORY = Trajectory(*map(along, Trajectory.env_axes()))
_PHASE_SAMPLE_PERIOD = 50


class Iteration(NamedTuple):
    """One rollout and the update on it."""

    state: AgentState
    actors: Any
    scores: Scores
    diagnostics: dict[str, float]
    seconds: dict[str, float]


class Schedule(Protocol):
    """Runs an agent in an environment. `actors` is the environments' state, where it has one."""

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        """Start an environment for each seed, compile, and return `actors`."""
        ...

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        """Raises `RunError` at a non-finite number, and may raise `Stopped` once `stop()`."""
        ...

    def close(self) -> None: ...


def synchronous(agent: Agent, env: Env, mesh: Mesh, length: int) -> Schedule:
    """The schedule for rollouts of `length` steps."""
    if isinstance(env, DeviceEnv):
        return _Fused(agent, env, mesh, length)
    return _Hosted(agent, env, mesh, length)


def _sharded(function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any) -> Any:
    """Compile `function(*arguments, axis_name)` to run on every device of the mesh."""
    local = functools.partial(function, axis_name=AXIS if mesh.size > 1 else None)
    # Unchecked, because users' environments do not say which of their values vary by shard.
    return jax.jit(
        jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    )


def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _learn(
    agent: Agent, state: AgentState, trajectory: Trajectory, key: Any, axis_name: str | None
) -> tuple[AgentState, Any]:
    state, diagnostics = agent.update(state, trajectory, key, axis_name)
    return state, (diagnostics, _all_finite(state))


def _read_report(report: Any) -> dict[str, float]:
    diagnostics, finite = jax.device_get(report)
    broken = [name for name, value in diagnostics.items() if not np.isfinite(value)]
    if broken or not finite:
        causes = ([] if finite else ["parameters or statistics"]) + broken
        raise RunError(
            f"the update gave non-finite {', '.join(causes)}. "
            "Look for huge rewards or observations, or lower the learning rate"
        )
    return {name: value.item() for name, value in diagnostics.items()}


class _Fused:
    """Rollout and update in one compiled program."""

    def __init__(self, agent: Agent, env: DeviceEnv, mesh: Mesh, length: int) -> None:
        self._agent, self._env, self._mesh = agent, env, mesh
        self._collect = functools.partial(device_rollout.collect, agent, env, length)
        self._iterations, self._rollout_share = 0, 0.0

    def _roll_out(self, state: AgentState, actors: Any, key: Any, axis_name: str | None) -> Any:
        return self._collect(state, actors, key, axis_name)[1]

    def _step(self, state: AgentState, actors: Any, key: Any, axis_name: str | None) -> Any:
        rollout_key, update_key = jax.random.split(key)
        actors, trajectory, scores = self._collect(state, actors, rollout_key, axis_name)
        state, report = _learn(self._agent, state, trajectory, update_key, axis_name)
        finite = {name: _all_finite(getattr(trajectory, name))[None] for name in _FROM_ENV}
        return state, actors, scores, finite, report

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        reset = jax.jit(functools.partial(device_rollout.reset, self._agent, self._env))
        actors = split(reset(seeds), self._mesh)
        arguments = (state, actors, np.zeros(2, np.uint32))
        inputs = (_REPLICATED, along(0), _REPLICATED)
        outputs = (_REPLICATED, along(0), along(1), along(0), _REPLICATED)
        self._program = _sharded(self._step, self._mesh, inputs, outputs)
        self._program = self._program.lower(*arguments).compile()
        require_program_fits(self._program, self._mesh)
        self._rollout_alone = _sharded(self._roll_out, self._mesh, inputs, _TRAJECTORY)
        self._rollout_alone = self._rollout_alone.lower(*arguments).compile()
        return actors

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        arguments = (state, actors, key)
        (state, actors, scores, finite, report), seconds = _timed(self._program, *arguments)
        for name in _FROM_ENV:
            if not np.asarray(finite[name]).all():
                raise RunError(f"the environment {self._env.name} returned a non-finite {name}")
        # A fused program has no seam to time, so now and then the rollout is rerun alone.
        if self._iterations < 2 or self._iterations % _PHASE_SAMPLE_PERIOD == 0:
            self._rollout_share = min(_timed(self._rollout_alone, *arguments)[1] / seconds, 1)
        self._iterations += 1
        rollout = seconds * self._rollout_share
        phases = {"rollout": rollout, "update": seconds - rollout}
        return Iteration(state, actors, jax.device_get(scores), _read_report(report), phases)

    def close(self) -> None:
        pass


_FROM_ENV = ("observation", "reward")


class _Hosted:
    """A thread for each device steps that device's environments; the update is one program."""

    def __init__(self, agent: Agent, env: HostEnv, mesh: Mesh, length: int) -> None:
        self._agent, self._env, self._mesh, self._length = agent, env, mesh, length
        self._actors: list[HostActor] = []
        self._threads = ThreadPoolExecutor(mesh.size, "shoal-actor")

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        act, cores = step_policy(self._agent), max(1, available_cores() // self._mesh.size)
        for shard, share in enumerate(np.split(seeds, self._mesh.size)):
            first = shard * len(share)
            self._actors.append(HostActor(self._agent, self._env, act, share, cores, first))
        shards = [
            actor.rehearse(copy, self._length)
            for actor, copy in zip(self._actors, self._copies(state), strict=True)
        ]
        shapes = self._join(shards, lambda shape, on, parts: _abstract(shape, on, parts[0]))
        learn = functools.partial(_learn, self._agent)
        program = _sharded(learn, self._mesh, (_REPLICATED, _TRAJECTORY, _REPLICATED), _REPLICATED)
        self._program = program.lower(state, shapes, np.zeros(2, np.uint32)).compile()
        require_program_fits(self._program, self._mesh)
        return ()

    def iterate(
        self, state: AgentState, actors: Any, key: np.ndarray, stop: Callable[[], bool]
    ) -> Iteration:
        rollout_key, update_key = np.random.SeedSequence(key).generate_state(4).reshape(2, 2)
        (trajectory, scores), rollout = _timed(self._collect, state, rollout_key, stop)
        (state, report), update = _timed(self._program, state, trajectory, update_key)
        phases = {"rollout": rollout, "update": update}
        return Iteration(state, actors, scores, _read_report(report), phases)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        for actor in self._actors:
            actor.close()

    def _copies(self, state: AgentState) -> list[AgentState]:
        """Each device's own copy of a replicated state, with nothing moved."""
        state = jax.device_put(state, NamedSharding(self._mesh, _REPLICATED))
        leaves, tree = jax.tree.flatten(state)
        return [
            tree.unflatten([leaf.addressable_data(shard) for leaf in leaves])
            for shard in range(self._mesh.size)
        ]

    def _collect(
        self, state: AgentState, key: np.ndarray, stop: Callable[[], bool]
    ) -> tuple[Trajectory, Scores]:
        failed = threading.Event()

        def collect(actor: HostActor, copy: AgentState) -> tuple[Trajectory, Scores]:
            try:
                return actor.collect(copy, self._length, key, lambda: stop() or failed.is_set())
            except BaseException:
                failed.set()
                raise

        work = zip(self._actors, self._copies(state), strict=True)
        futures = [self._threads.submit(collect, *pair) for pair in work]
        wait(futures)
        # A failure is reported ahead of the stops that it caused.
        for future in sorted(futures, key=lambda future: isinstance(future.exception(), Stopped)):
            future.result()
        shards, scores = zip(*(future.result() for future in futures), strict=True)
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


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start
