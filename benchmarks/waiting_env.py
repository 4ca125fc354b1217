"""An environment whose steps only wait, as those of a remote simulator or a robot do."""

import os
import time
from typing import Any

import gymnasium
import numpy as np


class Waiting(gymnasium.Env):
    """Each step sleeps for $STEP_SECONDS."""

    observation_space = gymnasium.spaces.Box(-1, 1, (16,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        time.sleep(float(os.environ["STEP_SECONDS"]))
        return self._observe(), float(action), False, False, {}

    def _observe(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 16).astype(np.float32)


gymnasium.register("Waiting-v0", Waiting, max_episode_steps=200)
