"""Rollouts in which a compiled loop calls a simulator on the host, as envpool allows."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import SingleDeviceSharding

from ...agents import Agent, AgentState
from ...envs import HostEnv, TimeStep, TraceableBatch
from ..compilation import Compilation, few_rows_jit
from ..cpu_threads import device_on_these_cores
from ..profiling.stopwatch import Stopwatch, timed
from ..stopping import Stop, Stopped
from .device import Actors, act_alone
from .host import guarded_batch
from .host_policy import StepPolicy
from .packing import Flat, Packed
from .records import Rollout, first_carry, over_time, restart_carry

# Python sees a stop or a hang only between calls, so a slow rollout is taken in stretches.
_STRETCH_SECONDS = 0.25


class _Record(NamedTuple):
    """What a rollout fills in."""

    observations: Any
    """[time + 1, env, ...]"""
    rest: Packed
    """[time]: the action, its distribution, the time step, its notes and the policy's version."""


class CompiledActor:
    """As `HostActor`, with the same results. Python runs once for a rollout, and not for a step.

    The simulators' addresses are part of the program, which so is not cached. JAX calls a program
    with side effects by a slow path, so the policy is given as a `Flat` of NumPy's arrays. An actor
    computes on a CPU device of its own, whose threads share the cores of its simulator's.
    """

    def __init__(
        self,
        agent: Agent,
        env: HostEnv,
        policy: StepPolicy,
        seeds: np.ndarray,
        cores: int,
        first: int,
    ) -> None:
        self._agent, self._hangs, self._policy = agent, env.hangs, policy
        self._first, self._device, self._num_envs = first, device_on_these_cores(), len(seeds)
        self._opened = contextlib.ExitStack()
        batch, observation = self._opened.enter_context(guarded_batch(env, seeds, cores))
        assert isinstance(batch, TraceableBatch)
        self._batch = batch
        self._begin(observation)
        self._programs: dict[int, tuple[Compilation, Callable[[], _Record]]] = {}
        self._stretch, self._inference_seconds = 1, None

    def prepare(self, state: AgentState, rows: int, team: Collection[Self] = ()) -> None:
        """Begin to compile for rollouts of so many rows. Only the shapes of `state` are needed.

        The program also serves those of its `team` that have as many environments.
        """
        if rows in self._programs:
            return
        alike = [actor for actor in team or [self] if actor._num_envs == self._num_envs]
        policy = self._like(Flat.of.eval_shape(state))
        actors, where, key = self._like((self._actors, *(np.zeros(n, np.uint32) for n in (5, 4))))
        step = jax.jit(functools.partial(self._act_and_step, alike))  # So that it is traced once.
        _, row = step.eval_shape(self._like(Flat.tree.eval_shape(policy)), actors, key)
        leaves, form = jax.tree.flatten((actors.observation, row))
        blank = functools.partial(_blank, rows, form, tuple(self._like(leaves)))
        program = few_rows_jit(functools.partial(_advance, step), donate_argnums=2)
        record = self._like(blank(self._device).eval_shape())
        compilation = Compilation(program, policy, actors, record, where, cached=False)
        copies = compilation.can_be_copied()
        for actor in (actor for actor in alike if copies or actor._device == self._device):
            actor._programs[rows] = compilation, blank(actor._device)

    def warm_up(self, policy: Flat) -> None:
        for compilation, blank in self._programs.values():
            blank()
            compilation.result_on(self._device)

    def collect(
        self,
        policy: Flat,
        length: int,
        key: np.ndarray,
        stop: Stop,
        watch: Stopwatch | None = None,
        padded_to: int = 0,
    ) -> Rollout:
        """Take `length` steps, of which the rows must have been prepared."""
        watch, rows = watch or Stopwatch(), max(length, padded_to)
        watch.switch("transfer")
        (compilation, blank), carry, done = self._programs[rows], self._actors.carry, 0
        program, record = compilation.result_on(self._device), blank()
        with watch.paused() as elapsed:
            while done < length:
                if stop():
                    raise Stopped
                end, began = min(done + self._stretch, length), time.perf_counter()
                where = np.array([*key, self._first, done, end], np.uint32)
                record = self._hangs.call("step()", self._run, program, policy, record, where)
                pace = (end - done) / (time.perf_counter() - began)
                self._stretch, done = max(int(pace * _STRETCH_SECONDS), 1), end
            watch.add(self._divided(elapsed(), length))
        return self._rollout(record, length, jax.device_get(carry))

    def time_inference(self, policy: Flat, length: int) -> None:
        """Time the policy alone, so that later rollouts can say what it took of their time."""
        alone = few_rows_jit(functools.partial(act_alone, self._agent, length))
        arguments = self._here(policy).tree(), self._actors, np.zeros(2, np.uint32)
        self._inference_seconds = min(timed(alone, *arguments)[1] for _ in range(3)) / length

    def restart(self) -> None:
        """Begin every environment's next episode, whether or not its last has ended."""
        self._begin(self._batch.reset())

    def restart_some(self, which: np.ndarray) -> None:
        """The same in these environments, whose episodes have not ended."""
        position, observation, carry = self._actors
        observation = self._batch.reset_some(which, jax.device_get(observation))
        carry = restart_carry(self._agent, carry, ~which)
        self._actors = self._here(Actors(position, observation, carry))

    def close(self) -> None:
        with self._opened:
            self._programs.clear()
            self._batch.close()
            del self._batch  # That frees the pool. This actor is in a cycle, and may linger.

    def _begin(self, observation: Any) -> None:
        carry = first_carry(self._agent, self._num_envs)
        actors = Actors(self._batch.first_position(), observation, carry)
        self._actors: Actors = self._here(actors)

    def _act_and_step(
        self, alike: list[Self], state: AgentState, actors: Actors, key_data: jax.Array
    ) -> tuple[Actors, Packed]:
        action, behaviour, carry = self._policy.choose(
            state, key_data, actors.carry, actors.observation
        )
        batches = [actor._batch for actor in alike]
        position, step, notes = self._batch.traced_step(actors.env, action, batches)
        actors = Actors(position, step.observation, restart_carry(self._agent, carry, step.valid))
        return actors, Packed.of(
            (action, behaviour, TimeStep(None, *step[1:]), notes, state.version)
        )

    def _run(self, program: Any, policy: Flat, record: _Record, where: np.ndarray) -> _Record:
        self._actors, record = program(policy, self._actors, record, where)
        record.rest.data.block_until_ready()
        return record

    def _divided(self, seconds: float, length: int) -> dict[str, float]:
        if self._inference_seconds is None:
            return {"rollout": seconds}
        inference = min(self._inference_seconds * length, seconds)
        return {"inference": inference, "environment": seconds - inference}

    def _rollout(self, record: _Record, length: int, carry: Any) -> Rollout:
        observations = jax.tree.map(np.asarray, record.observations)
        action, behaviour, steps, notes, version = record.rest.download()
        if length < (rows := len(action)):  # The rows past the last step repeat it, as not valid.
            observations = _rows_up_to(observations, length, rows + 1)
            action, behaviour, notes = _rows_up_to((action, behaviour, notes), length - 1, rows)
        steps = self._batch.checked(steps._replace(observation=observations), notes)
        versions = np.full(self._num_envs, version[0], np.int32)
        return Rollout.of(observations, action, behaviour, steps, versions, carry)

    def _here(self, tree: Any) -> Any:
        return jax.device_put(jax.device_get(tree), self._device)

    def _like(self, tree: Any) -> Any:
        here = SingleDeviceSharding(self._device)
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=here), tree)


def _advance(
    act_and_step: Any, policy: Flat, actors: Actors, record: _Record, where: jax.Array
) -> tuple[Actors, _Record]:
    """`where` is the rollout's key, the actor's first environment, and a stretch's two ends."""
    state, (*key, first, start, end) = policy.tree(), where

    def step(now: jax.Array, loop: tuple[Actors, _Record]) -> tuple[Actors, _Record]:
        actors, row = act_and_step(state, loop[0], jnp.stack([*key, now, first]))
        observations, rest = loop[1]
        observations = _written(observations, now + 1, actors.observation)
        return actors, _Record(observations, _written(rest, now, row))

    record = _Record(_written(record.observations, start, actors.observation), record.rest)
    return jax.lax.fori_loop(start, end, step, (actors, record))


@functools.lru_cache(16)
def _blank(rows: int, form: Any, shapes: tuple[jax.ShapeDtypeStruct, ...], device: Any) -> Any:
    """A program that makes an empty record, which actors with equal shapes share."""
    observation, row = form.unflatten(shapes)

    def blank() -> _Record:
        return _Record(over_time(observation, rows + 1), over_time(row, rows))

    return jax.jit(blank, out_shardings=SingleDeviceSharding(device))


def _written(tree: Any, row: jax.Array, values: Any) -> Any:
    write = functools.partial(jax.lax.dynamic_update_index_in_dim, index=row, axis=0)
    return jax.tree.map(write, tree, values)


def _rows_up_to(tree: Any, last: int, rows: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[np.minimum(np.arange(rows), last)], tree)
