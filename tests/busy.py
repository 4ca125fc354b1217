"""Environments for workers. Tests say how long their steps take, and time nothing."""

import os
import random
from pathlib import Path

import busy_rules
import gymnasium
import numpy as np
from gymnasium import spaces

RULES = {"prize": 1}
GOAL = np.zeros(2)
_simulator = np.zeros(1)


class Walk(gymnasium.Env):
    """Has structured spaces, ragged info and episodes of random lengths."""

    observation_space = spaces.Dict(
        place=spaces.Box(-np.inf, np.inf, (2,), np.float64), parity=spaces.Discrete(2)
    )
    action_space = spaces.Tuple((spaces.Discrete(2), spaces.Box(-1, 1, (2,))))

    def __init__(self, log=None):
        self.stride, self.log = 1.0, log

    def draw(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time, self.last = np.full(2, self.draw()), 0, np.zeros(2)
        return {"place": self.place, "parity": 0}, {}

    def step(self, action):
        self.place, self.time = self.place + self.stride * self.last, self.time + 1
        self.last = action[1]  # Kept, so it must not be the shared memory.
        ended, info = self.draw() < 0.3, {"time": self.time} if self.time % 2 else {"even": 1}
        reward = RULES["prize"] if self.time > 100 else action[0] + self.draw()
        return (
            {"place": self.place, "parity": self.time % 2},
            reward,
            ended,
            self.time > busy_rules.LIMIT,
            info,
        )

    def close(self):
        if self.log:
            with Path(self.log).open("a") as file:
                print(os.getpid(), file=file)


class GlobalDraws(Walk):
    def draw(self):
        return random.random() * np.random.random()  # noqa: NPY002


class LateDraws(Walk):
    """Only after more steps than Shoal tries."""

    draws = 0

    def draw(self):
        self.draws += 1
        return random.random() if self.draws > 25 else super().draw()


class OneSimulator(Walk):
    """All instances in a process share it."""

    def reset(self, **options):
        _simulator[:] = 0
        return super().reset(**options)

    def draw(self):
        _simulator[:] += 0.4
        return _simulator[0] % 1
