"""Rollouts from a host loop, for environments that run outside JAX."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...agents import Agent, AgentState
from ...envs import EnvBatch, HostEnv, InputError, RunError, Trajectory, describe
from ..compilation import few_rows_jit
from ..machine.simulators import guarding_new_processes
from ..profiling.stopwatch import Stopwatch
from ..stopping import Stop, Stopped
from .records import Rollout, Scores, first_carry, restart_carry

StepPolicy = Callable[[np.ndarray, AgentState, Any, Any, Any], tuple[jax.Array, Any, Any]]
"""(key_data, state, carry, observation, valid) -> what `Agent.act` gives.

`key_data` is one array, to save transfers: the two words of the rollout's key, the time step, and
the global index of the actor's first environment.
"""


def step_policy(agent: Agent, greedy: bool = False) -> StepPolicy:
    """The compiled half of a step, which actors share so that it is traced once."""

    def step(
        key_data: jax.Array, state: AgentState, carry: Any, observation: Any, valid: Any
    ) -> Any:
        key, time, first = key_data[:2], key_data[2], key_data[3]
        index = first + np.arange(len(valid), dtype=np.uint32)
        fold_in = jax.random.fold_in
        keys = jax.vmap(lambda index: fold_in(fold_in(key, index), time))(index)
        return agent.act(state, restart_carry(agent, carry, valid), observation, keys, greedy)

    return few_rows_jit(step)


class CannotOpen(InputError):
    """A batch of environments could not be built, or could not begin its first episodes."""

    def __init__(self, env: HostEnv, cause: str) -> None:
        advice = " If only one can be open at a time, use --env.num_envs=1 --eval.every=0."
        super().__init__(f"{env.name} could not start: {cause}." + advice * env.may_be_exclusive)
        self.cause = cause


def open_batch(env: HostEnv, seeds: Sequence[int], cores: int) -> tuple[EnvBatch, Any]:
    """A batch that has been reset, and its first observations."""
    try:
        with contextlib.ExitStack() as on_failure:
            batch = on_failure.enter_context(contextlib.closing(env.open(seeds, cores)))
            observation = batch.reset()
            on_failure.pop_all()
    except Exception as error:
        explained = isinstance(error, InputError | RunError)
        raise CannotOpen(env, str(error).rstrip(".") if explained else describe(error)) from error
    return batch, observation


class HostActor:
    """Steps a batch of environments, the first of which has the global index `first`.

    If the policy is on a `device` other than a CPU, observations stay there once they have been
    sent, so that none crosses twice.
    """

    def __init__(
        self,
        agent: Agent,
        env: HostEnv,
        policy: StepPolicy,
        seeds: np.ndarray,
        cores: int,
        first: int = 0,
        device: Any = None,
    ) -> None:
        self._agent, self._policy, self._first = agent, policy, first
        self._device = device if device is not None and _has_own_memory(device) else None
        self._opened = contextlib.ExitStack()
        self._batch, observation = self._opened.enter_context(
            guarding_new_processes(lambda: open_batch(env, seeds.tolist(), cores))
        )
        self._observation = self._send(observation)
        self._valid = np.ones(len(seeds), bool)
        self._carry = first_carry(agent, len(seeds))

    def warm_up(self, state: AgentState) -> None:
        """Compile the policy, without taking a step."""
        self._choose(state, np.zeros(2, np.uint32), 0)

    def shapes(self, state: AgentState, length: int) -> Rollout:
        """Those of a rollout. Only the shapes of `state` are needed."""
        inputs = np.zeros(4, np.uint32), state, self._carry, self._observation, self._valid
        action, behaviour, _ = jax.eval_shape(self._policy, *inputs)

        def over_time(leaf: Any, length: int = length) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((length, *leaf.shape), leaf.dtype)

        flags, rewards = over_time(self._valid), over_time(self._valid.astype(np.float32))
        trajectory = Trajectory(
            jax.tree.map(lambda leaf: over_time(leaf, length + 1), self._observation),
            over_time(action),
            rewards,
            *(flags, flags, flags),
            jax.tree.map(over_time, behaviour),
            self._valid.astype(np.int32),
            self._carry,
        )
        return Rollout(trajectory, Scores(rewards, flags, flags))

    def collect(
        self,
        state: AgentState,
        length: int,
        key: np.ndarray,
        stop: Stop,
        watch: Stopwatch | None = None,
        padded_to: int = 0,
    ) -> Rollout:
        """Take `length` steps, acting on the device that holds `state`."""
        watch = watch or Stopwatch()
        watch.switch("transfer")
        carry = restart_carry(self._agent, self._carry, self._valid)
        observations, behaviours, rows = [self._observation], [], []
        for time in range(length):
            if stop():
                raise Stopped
            watch.switch("inference")
            action, behaviour, self._carry = self._choose(state, key, time)
            action = np.asarray(action)
            watch.switch("environment")
            step = self._batch.step(action)
            watch.switch("transfer")
            self._observation, self._valid = self._send(step.observation), step.valid
            observations.append(self._observation)
            behaviours.append(behaviour)
            rows.append((action, step._replace(observation=None)))
        if (spare := padded_to - length) > 0:
            observations += observations[-1:] * spare
            behaviours += behaviours[-1:] * spare
            rows += [(rows[-1][0], jax.tree.map(np.zeros_like, rows[-1][1]))] * spare
        stack = _stack_on_host if self._device is None else _stack_on_device
        observation, behaviour = stack(observations), stack(behaviours)
        action, steps = _stack_on_host(rows)
        versions = np.full(len(self._valid), int(state.version), np.int32)
        return Rollout.of(observation, action, behaviour, steps, versions, carry)

    def render(self) -> Any:
        return self._batch.render()

    def close(self) -> None:
        with self._opened:
            self._batch.close()

    def _send(self, observation: Any) -> Any:
        if self._device is None:
            return observation
        return jax.device_put(observation, self._device)

    def _choose(self, state: AgentState, key: np.ndarray, time: int) -> Any:
        key_data = np.array([*key, time, self._first], np.uint32)
        return self._policy(key_data, state, self._carry, self._observation, self._valid)


def _has_own_memory(device: Any) -> bool:
    return device.platform != "cpu"


def _stack_on_host(rows: list[Any]) -> Any:
    return jax.tree.map(lambda *column: np.array(column), *rows)


@jax.jit
def _stack_on_device(rows: list[Any]) -> Any:
    return jax.tree.map(lambda *column: jnp.stack(column), *rows)
