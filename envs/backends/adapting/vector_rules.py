"""How the arrays of Gymnasium's vector interface become Shoal's, as pure functions.

They take NumPy's arrays or JAX's, so a host loop and a compiled rollout follow the same rules.
"""

from typing import Any, Protocol

import numpy as np

from ...interface import HostEnv, TimeStep
from ...spaces import Box, Composite, Space, from_zero, map_parts


class Rules(Protocol):
    """`status` is a pytree of [env] arrays: what has to be known of the steps before."""

    def first(self, observation: Any, info: Any) -> tuple[Any, Any]:
        """From what a reset gave, the status and the observation."""
        ...

    def action(self, status: Any, action: Any) -> Any:
        """An agent's actions, as the vector environment takes them."""
        ...

    def outcome(self, status: Any, result: tuple[Any, ...]) -> tuple[Any, TimeStep]:
        """From what a step gave, the next status and the time step."""
        ...


class VectorRules:
    """For an environment that resets on the step after an episode ends.

    Its status is whether the next step is such a reset.
    """

    def __init__(self, env: HostEnv, vector: Any) -> None:
        self._env, self._own_actions = env, vector.single_action_space
        self._num_envs = vector.num_envs

    def first(self, observation: Any, info: Any) -> tuple[Any, Any]:
        return np.zeros(self._num_envs, bool), self._observe(observation)

    def action(self, status: Any, action: Any) -> Any:
        own, space = self._own_actions, self._env.action_space
        if isinstance(space, Composite):
            return map_parts(_as_own, space.form, space.split(action), own.spaces)
        return _as_own(space, action, own)

    def outcome(self, status: Any, result: tuple[Any, ...]) -> tuple[Any, TimeStep]:
        observation, score, terminated, truncated, _ = result
        valid, ended, reward = ~status, terminated | truncated, score.astype(np.float32)
        observation = self._observe(observation)
        step = TimeStep(observation, reward, terminated, truncated, valid, score, ended & valid)
        return ended, step

    def _observe(self, observation: Any) -> Any:
        def conform(space: Space, part: Any) -> Any:
            return from_zero(space, part).astype(space.dtype, copy=False)

        return map_parts(conform, self._env.observation_space, observation)


def _as_own(space: Space, actions: Any, own: Any) -> Any:
    """A batch of an agent's actions, in the shape and type of Gymnasium's space `own`."""
    actions = actions.reshape(-1, *own.shape)
    if not isinstance(space, Box):
        return (actions + np.asarray(space.start)[None]).astype(own.dtype)
    # By the environment's own bounds: rounded to float32, they can lie outside them.
    low, high = own.low[None], own.high[None]
    if space.whole:
        return actions.astype(np.float64).round().clip(low, high).astype(own.dtype)
    return actions.astype(own.dtype).clip(low, high)
