"""A simulator that programs of a user's call, and that refuses a state which it has moved past."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from ...agents import Agent, AgentState
from ...envs import HostEnv, InputError, Notes, TimeStep, TraceableBatch
from ..machine.cores import usable_threads
from ..seeds import Stream, env_seeds, key_for
from .device import Actors
from .host import open_batch
from .host_policy import StepPolicy
from .records import Rollout, first_carry, restart_carry


@jax.tree_util.register_static
class LivePool:
    """It stands in a run's state without leaves, so `jit` compiles for each pool's address.

    A program holds it, through its callback, for as long as the program exists.
    """

    def __init__(self, agent: Agent, env: HostEnv, seed: int, num_envs: int) -> None:
        seeds = env_seeds(seed, Stream.TRAINING, 0, num_envs).tolist()
        batch, observation = open_batch(env, seeds, usable_threads())
        assert isinstance(batch, TraceableBatch)
        self._agent, self._seed, self._num_envs = agent, seed, num_envs
        self._batch: TraceableBatch | None = batch
        self._rollouts, self._policy = 0, StepPolicy(agent, training_envs=num_envs)
        position = jax.tree.map(jnp.asarray, batch.first_position())
        observation = jax.tree.map(jnp.asarray, observation)
        self.first = Actors((self, position), observation, first_carry(agent, num_envs))
        # envpool's own call has been run only on a CPU, and the host keeps the sums.
        self._calls_back = jax.default_backend() != "cpu" or batch.sums_info

    def info_keys(self, state: AgentState) -> list[str]:
        """Only the shapes of `state` are needed."""
        rollout = jax.eval_shape(functools.partial(self._scan, 1, self.first), state, _ANY_KEY)[1]
        return list(rollout.scores.info)

    def collect(
        self, length: int, state: AgentState, actors: Actors, updates: jax.Array, wanted: Any
    ) -> tuple[Actors, Rollout]:
        """The rollout for a run that has made so many `updates`. It is blank unless `wanted`."""
        scan = jax.jit(functools.partial(self._scan, length))
        blank = jax.tree.map(jnp.zeros_like, scan.eval_shape(actors, state, _ANY_KEY)[1])
        # The steps depend on what the host answers, so none is taken before its check.
        key, wanted = io_callback(self._begin_rollout, (_ANY_KEY, wanted), updates, wanted)
        return jax.lax.cond(wanted, lambda: scan(actors, state, key), lambda: (actors, blank))

    def close(self) -> None:
        if self._batch is not None:
            jax.effects_barrier()  # A program may still be stepping it.
            self._batch.close()
            self._batch = None

    def _open(self) -> TraceableBatch:
        if self._batch is None:
            raise InputError(
                "this run's simulator was closed, by the trainer's close or a later init. Make a "
                "trainer for each run that is to go on."
            )
        return self._batch

    def _begin_rollout(self, updates: Any, wanted: Any) -> tuple[np.ndarray, np.bool_]:
        """On the host: the rollout's key, and whether it is to be made."""
        updates, wanted = int(updates), bool(wanted)
        if not wanted:
            return np.zeros(2, np.uint32), np.False_
        self._open()
        if updates != self._rollouts:
            raise InputError(
                f"this state is from update {updates}, but its simulator is at {self._rollouts} "
                "and cannot go back. Pass advance the run that it last returned, or init a new one."
            )
        self._rollouts += 1
        return key_for(self._seed, Stream.TRAINING, updates, 0), np.True_

    def _scan(
        self, length: int, actors: Actors, state: AgentState, key: jax.Array
    ) -> tuple[Actors, Rollout]:
        def step(actors: Actors, time: jax.Array) -> tuple[Actors, Any]:
            key_data = jnp.stack([key[0], key[1], time, np.uint32(0)])
            action, behaviour, carry = self._policy.choose(
                state, key_data, actors.carry, actors.observation
            )
            position, outcome, notes = self._step(actors.env[1], action)
            carry = restart_carry(self._agent, carry, outcome.valid)
            moved = Actors((self, position), outcome.observation, carry)
            return moved, (action, behaviour, outcome, notes.info)

        last, rows = jax.lax.scan(step, actors, jnp.arange(length, dtype=np.uint32))
        return last, actors.rollout(rows, state.version)

    def _step(self, position: Any, action: jax.Array) -> tuple[Any, TimeStep, Notes]:
        if not self._calls_back:
            return self._open().traced_step(position, action)
        _, like, notes = jax.eval_shape(self._open().traced_step, position, action)

        def on_the_host(action: jax.Array) -> tuple[TimeStep, dict[str, np.ndarray]]:
            step, lacking = self._open().step(np.asarray(action)), np.full(self._num_envs, np.nan)
            info = {key: step.info.get(key, lacking) for key in notes.info}
            return jax.tree.map(lambda a, b: a.astype(b.dtype), (step, info), (like, notes.info))

        step, info = io_callback(on_the_host, (like, notes.info), action)
        return position, step, Notes([], info)


_ANY_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
