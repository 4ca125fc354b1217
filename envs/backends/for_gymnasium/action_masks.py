"""Moving a Gymnasium environment's action mask into its observation, where agents look for it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...errors import InputError
from ...interface import EnvConfig
from ...spaces import ACTION_MASK, mask_size
from ..adapting.space_conversion import convert_actions

_METHOD = "action_masks"  # sb3-contrib's name for it.


def offers_mask(env: gymnasium.Env, info: dict[str, Any]) -> bool:
    """Whether an environment, whose reset gave `info`, has a mask outside its observation."""
    return ACTION_MASK in info or env.has_wrapper_attr(_METHOD)


class MaskInObservation(gymnasium.Wrapper):
    """Observes `{"observation": ..., "action_mask": ...}`."""

    def __init__(self, env: gymnasium.Env, config: EnvConfig) -> None:
        super().__init__(env)
        self._name = config.name
        self._size = mask_size(convert_actions(env.action_space, config), config.name)
        self.observation_space = spaces.Dict(
            {"observation": env.observation_space, ACTION_MASK: spaces.MultiBinary(self._size)}
        )

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return self._with_mask(observation, info, ended=False), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._with_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any], ended: bool) -> dict[str, Any]:
        if ACTION_MASK in info:
            mask = info[ACTION_MASK]
        elif self.env.has_wrapper_attr(_METHOD):
            mask = self.env.get_wrapper_attr(_METHOD)()
        elif ended:
            mask = np.ones(self._size)
        else:
            raise InputError(
                f"env.action_mask is set, but {self._name} has neither info[{ACTION_MASK!r}] nor "
                f"an {_METHOD}() method. Add one, or leave the setting out."
            )
        mask = np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)
        if len(mask) != self._size:
            raise InputError(
                f"{self._name}'s action mask has {len(mask)} entries. Give it {self._size}, one "
                "for each option of its actions."
            )
        return {"observation": observation, ACTION_MASK: (mask != 0).astype(np.int8)}
