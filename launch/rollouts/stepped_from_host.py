"""A device environment behind the host's interface, for what steps it from Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ...envs import DeviceEnv, Env, HostEnv, TimeStep, Trajectory, require_finite, with_parameters
from ..compilation import unoptimised_jit


def on_host(env: Env) -> HostEnv:
    """The environment itself, or one that steps it with a compiled call for each step."""
    if not isinstance(env, DeviceEnv):
        return env

    def reset(parameters: Any, seed: jax.Array) -> tuple[Any, Any]:
        key, later = jax.random.split(jax.random.PRNGKey(seed))
        state, observation = with_parameters(env, parameters).reset(key)
        return (state, later), observation

    def step(
        parameters: Any, position: tuple[Any, Any], action: jax.Array
    ) -> tuple[Any, TimeStep, Any]:
        key, later = jax.random.split(position[1])
        state, outcome, info = with_parameters(env, parameters).step_with_info(
            position[0], action, key
        )
        return (state, later), outcome, info

    programs = unoptimised_jit(jax.vmap(reset, (None, 0))), jax.jit(jax.vmap(step, (None, 0, 0)))
    return HostEnv(
        *(env.name, env.observation_space, env.action_space),
        lambda seeds, _: _Batch(env, seeds, *programs),
        env.render and (lambda seed: _Batch(env, [seed], *programs)),
    )


def require_finite_steps(env_name: str, steps: TimeStep | Trajectory) -> None:
    """Check a device environment's observations and rewards, once they are on the host."""
    for what in ("observation", "reward"):
        for leaf in jax.tree.leaves(getattr(steps, what)):
            require_finite(env_name, what, leaf)


class _Batch:
    def __init__(self, env: DeviceEnv, seeds: Sequence[int], reset: Any, step: Any) -> None:
        self._env, self._seeds, self._reset, self._step = env, np.array(seeds), reset, step
        self._parameters: dict[str, Any] = {}

    def change(self, values: Mapping[str, Any]) -> None:
        self._parameters |= {name: np.asarray(value) for name, value in values.items()}

    def reset(self) -> Any:
        self._position, observation = self._reset(self._parameters, self._seeds)
        return jax.tree.map(np.asarray, observation)

    def step(self, action: np.ndarray) -> TimeStep:
        self._position, outcome, info = self._step(self._parameters, self._position, action)
        outcome = jax.tree.map(np.asarray, outcome)
        require_finite_steps(self._env.name, outcome)
        return outcome.with_info(jax.device_get(info) if outcome.finished.any() else {})

    def render(self) -> Any:
        assert self._env.render
        return self._env.render(jax.tree.map(lambda leaf: leaf[0], self._position[0]))

    def close(self) -> None:
        pass
