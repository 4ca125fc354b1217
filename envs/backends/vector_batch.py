"""Gymnasium's vector interface, which envpool also has, as a batch of Shoal's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import RunError, describe, require_finite
from ..interface import TimeStep
from ..spaces import Box, Space, convert_spaces, from_zero, map_parts


class VectorBatch:
    """Wraps a vector environment that resets on the step after an episode ends.

    `seeds` are for environments that take them at reset. With `atari`, scores and whole games
    are read from envpool's info, because rewards may be clipped and episodes may be lives.
    """

    def __init__(
        self, name: str, envs: Any, seeds: Sequence[int] | None = None, atari: bool = False
    ) -> None:
        self._name, self._envs, self._seeds, self._atari = name, envs, seeds, atari
        observations, actions = envs.single_observation_space, envs.single_action_space
        self._observations, self._actions = convert_spaces(observations, actions, name)
        self._own_actions = actions
        self._resetting = np.zeros(envs.num_envs, bool)

    def reset(self) -> Any:
        self._resetting = np.zeros_like(self._resetting)
        seed = None if self._seeds is None else list(self._seeds)
        observation, _ = self._call(lambda: self._envs.reset(seed=seed))
        return self._observe(observation)

    def step(self, action: np.ndarray) -> TimeStep:
        own = self._own_actions
        action = action.reshape(-1, *own.shape)
        if isinstance(self._actions, Box):
            # By the environment's own bounds: rounded to float32, they can lie outside them.
            action = action.astype(own.dtype).clip(own.low, own.high)
        else:
            action = (action + self._actions.start).astype(own.dtype)
        observation, reward, terminated, truncated, info = self._call(self._envs.step, action)
        require_finite(self._name, "reward", reward)
        valid, self._resetting = ~self._resetting, terminated | truncated
        score, finished = reward, self._resetting
        if self._atari:
            score, finished = info["reward"], (info["terminated"] > 0) | truncated
        reward = reward.astype(np.float32)
        observation = self._observe(observation)
        return TimeStep(observation, reward, terminated, truncated, valid, score, finished & valid)

    def render(self) -> Any:
        return self._call(self._envs.render)[0]

    def close(self) -> None:
        self._envs.close()

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (EOFError, ConnectionError) as error:
            raise RunError(
                f"the environment {self._name} lost a connection ({describe(error)}); a worker "
                "may have died. Try --env.subprocesses=never to see why."
            ) from error
        except Exception as error:
            raise RunError(f"the environment {self._name} raised {describe(error)}") from error

    def _observe(self, observation: Any) -> Any:
        return map_parts(self._conform, self._observations, observation)

    def _conform(self, space: Space, observation: np.ndarray) -> np.ndarray:
        observation = from_zero(space, observation).astype(space.dtype, copy=False)
        if observation.dtype.kind == "f":
            require_finite(self._name, "observation", observation)
        return observation
