"""Environments whose steps only take time: waiting, as for a remote simulator, or computing."""

import fcntl
import os
import time
from pathlib import Path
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


class Queueing(Waiting):
    """Each step also holds $LOCK_FILE for $LOCK_SECONDS, as if all shared one server.

    Both times are means of exponential draws, unless $REGULAR_TIMES is set.
    """

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        means = [float(os.environ[name]) for name in ("STEP_SECONDS", "LOCK_SECONDS")]
        regular = "REGULAR_TIMES" in os.environ
        alone, shared = means if regular else self.np_random.exponential(means)
        time.sleep(alone)
        with Path(os.environ["LOCK_FILE"]).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            time.sleep(shared)
        return self._observe(), float(action), False, False, {}


class Computing(Waiting):
    """Each step keeps a core busy for so many `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        end = time.thread_time() + self.seconds
        while time.thread_time() < end:
            pass
        return self._observe(), float(action), False, False, {}


gymnasium.register("Computing-v0", Computing, max_episode_steps=200)
gymnasium.register("Waiting-v0", Waiting, max_episode_steps=200)
gymnasium.register("Queueing-v0", Queueing, max_episode_steps=200)
