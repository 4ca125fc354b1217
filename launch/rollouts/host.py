"""Rollouts from a host loop, for environments that run outside JAX."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...agents import Agent, AgentState
from ...envs import EnvBatch, HostEnv, InputError, RunError, SimulatorBatch, TimeStep, describe
from ..machine.simulators import guarding_new_processes
from ..profiling.stopwatch import Stopwatch
from ..stopping import Stop, Stopped
from .host_policy import Step, StepPolicy
from .packing import Packed
from .records import Rollout, first_carry, restart_carry


class CannotOpen(InputError):
    """A batch of environments could not be built, or could not begin its first episodes."""

    cause: str

    @staticmethod
    def of(env: HostEnv, cause: str) -> "CannotOpen":
        advice = " If only one can be open at a time, use --env.num_envs=1 --eval.every=0."
        error = CannotOpen(f"{env.name} could not start: {cause}." + advice * env.may_be_exclusive)
        error.cause = cause
        return error


def open_batch(env: HostEnv, seeds: Sequence[int], cores: int) -> tuple[EnvBatch, Any]:
    """A batch that has been reset, and its first observations."""
    try:
        with contextlib.ExitStack() as on_failure:
            batch = on_failure.enter_context(contextlib.closing(env.open(seeds, cores)))
            observation = batch.reset()
            on_failure.pop_all()
    except Exception as error:
        explained = isinstance(error, InputError | RunError)
        raise CannotOpen.of(
            env, str(error).rstrip(".") if explained else describe(error)
        ) from error
    return batch, observation


def guarded_batch(env: HostEnv, seeds: np.ndarray, cores: int) -> Any:
    """`open_batch` as a context, within which no process that it starts can outlive this one."""
    return guarding_new_processes(lambda: open_batch(env, seeds.tolist(), cores))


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
        self._batch, observation = self._opened.enter_context(guarded_batch(env, seeds, cores))
        self._observation = self._send(observation)
        self._valid = np.ones(len(seeds), bool)
        self._carry = first_carry(agent, len(seeds))

    def warm_up(self, state: AgentState) -> None:
        """Compile the policy, without taking a step."""
        self._choose(self._policy.bind(state), np.zeros(2, np.uint32), 0)

    def prepare(self, state: AgentState, rows: int, team: Any = ()) -> None:
        """Nothing, as one program serves rollouts of any length."""

    def collect(
        self,
        state: AgentState,
        length: int,
        key: np.ndarray,
        stop: Stop,
        watch: Stopwatch | None = None,
        padded_to: int = 0,
        until_finished: bool = False,
    ) -> Rollout:
        """Take `length` steps, acting on the device that holds `state`.

        With `until_finished`, the step that ends an episode is the last.
        """
        watch = watch or Stopwatch()
        watch.switch("transfer")
        carry = restart_carry(self._agent, self._carry, self._valid)
        policy, observations, rows = self._policy.bind(state), [self._observation], []
        infos: dict[str, np.ndarray] = {}
        for time in range(length):
            if stop():
                raise Stopped
            watch.switch("inference")
            choice, self._carry = self._choose(policy, key, time)
            action, behaviour = choice.download()
            watch.switch("environment")
            step = self._batch.step(action)
            watch.switch("transfer")
            self._observation, self._valid = self._send(step.observation), step.valid
            observations.append(self._observation)
            rows.append((action, behaviour, TimeStep(None, *step[1:])))
            for name, values in step.info.items():
                if name not in infos:
                    infos[name] = np.full((max(length, padded_to), len(values)), np.nan)
                infos[name][time] = values
            if until_finished and step.finished.any():
                break
        if (spare := padded_to - len(rows)) > 0:
            observations += observations[-1:] * spare
            action, behaviour, step = rows[-1]
            rows += [(action, behaviour, jax.tree.map(np.zeros_like, step))] * spare
        stack = _stack_on_host if self._device is None else _stack_on_device
        observation = stack(observations)
        action, behaviour, steps = _stack_on_host(rows)
        versions = np.repeat(np.int32(state.version), len(self._valid) // state.version.size)
        return Rollout.of(observation, action, behaviour, steps.with_info(infos), versions, carry)

    def time_inference(self, state: AgentState, length: int) -> None:
        """Nothing, as `collect` times every call of the policy."""

    def restart(self) -> None:
        """Begin every environment's next episode, whether or not its last has ended."""
        self._observation, self._valid = self._send(self._batch.reset()), np.zeros_like(self._valid)

    def restart_some(self, which: np.ndarray) -> None:
        """The same in these environments, whose episodes have not ended."""
        assert isinstance(self._batch, SimulatorBatch)
        observation = self._batch.reset_some(which, jax.device_get(self._observation))
        self._observation, self._valid = self._send(observation), self._valid & ~which

    def change(self, values: Mapping[str, Any]) -> None:
        self._batch.change(values)

    def render(self) -> Any:
        return self._batch.render()

    def close(self) -> None:
        with self._opened:
            self._batch.close()

    def _send(self, observation: Any) -> Any:
        if self._device is None:
            return observation
        return jax.device_put(observation, self._device)

    def _choose(self, policy: Step, key: np.ndarray, time: int) -> tuple[Packed, Any]:
        key_data = np.empty((*key.shape[:-1], 4), np.uint32)
        key_data[..., :2], key_data[..., 2:] = key, (time, self._first)
        return policy(key_data, self._carry, self._observation, self._valid)


def _has_own_memory(device: Any) -> bool:
    return device.platform != "cpu"


def _stack_on_host(rows: list[Any]) -> Any:
    return jax.tree.map(lambda *column: np.array(column), *rows)


@jax.jit
def _stack_on_device(rows: list[Any]) -> Any:
    return jax.tree.map(lambda *column: jnp.stack(column), *rows)
