"""Gymnasium environments with the habits and mistakes that users bring."""

import random
import subprocess
import threading
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from probes import Constant


class Returns(Constant):
    """Its `reset` and `step` return the entries of these names in `RESETS` and `STEPS`."""

    def __init__(self, space="pair", reset="good", step="good"):
        super().__init__()
        self.observation_space, self.first, self.later = SPACES[space], RESETS[reset], STEPS[step]

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.later


PAIR = np.ones(2, np.float32)
SPACES = {
    "pair": spaces.Box(0, 1, (2,)),
    "one": spaces.Box(0, 1, (1,)),
    "frame": spaces.Box(0, 255, (2, 3), np.uint8),
    "digit": spaces.Discrete(2),
    "digits": spaces.MultiDiscrete([2, 3], start=[0, 5]),
    "dict": spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(2)),
}
RESETS = {
    "good": (PAIR, {}),
    "bare": PAIR,
    "nothing": None,
    "long": (np.ones(6), {}),
    "scalar": (1, {}),
    "two": (2, {}),
    "half": (0.5, {}),
    "fractions": (np.full((2, 3), 0.5), {}),
    "transposed": (np.ones((3, 2), np.uint8), {}),
    "low": (np.array([1, 4]), {}),
    "partial": ({"a": PAIR}, {}),
    "text": ("left", {}),
}
STEPS = {
    "good": (PAIR, 1.0, False, False, {}),
    "four": (PAIR, 1.0, False, {"time": 1}),
    "six": (PAIR, 1.0, 0.0, False, False, {}),
    "swapped": (PAIR, 1.0, False, {"time": 1}, False),
    "reward_late": (PAIR, False, 0.5, False, {}),
    "no_reward": (PAIR, None, False, False, {}),
    "two_rewards": (PAIR, PAIR, False, False, {}),
    "arrays": (1, np.array([[0.5]]), np.array([0]), np.False_, None),
}


class Unseeded(Constant):
    def reset(self):
        return self.observe(), {}


class Drifts(Constant):
    """Shows the time, and so leaves its space at the 30th step."""

    observation_space = spaces.Discrete(30)

    def observe(self):
        return self.time


class Wide(Constant):
    """The best action is 0.8 of the upper bound."""

    def __init__(self, high=1e6):
        super().__init__(length=1)
        self.high, self.action_space = high, spaces.Box(0, high, (1,), np.float64)

    def reward(self, action):
        return -abs(action.item() / self.high - 0.8)


class Pictures(Constant):
    """Shows noise of the given shape."""

    def __init__(self, shape=(6, 7, 17), dtype="float32"):
        super().__init__(length=4)
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.dtype(dtype).type)

    def observe(self):
        space = self.observation_space
        return self.np_random.integers(256, size=space.shape).astype(space.dtype)

    def reward(self, action):
        return float(action)


class Dice(Constant):
    """Draws from Python's and NumPy's global generators, and nothing from its own."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self):
        super().__init__(length=3)
        self.at_birth = random.random()

    def observe(self):
        return np.float32([self.at_birth, random.random(), np.random.normal()])  # noqa: NPY002


class ReseededDice(Dice):
    """Seeds the global generators in `reset`, as environments written for the old Gym do."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
        return super().reset(seed=seed)

    def observe(self):
        return np.float32([0, *super().observe()[1:]])


class Licensed(Constant):
    """At most `seats` instances can be open in a process."""

    open_now: ClassVar = set()

    def __init__(self, seats=1):
        if len(Licensed.open_now) >= seats:
            raise OSError("no licence is free")
        Licensed.open_now.add(self)
        super().__init__(length=2)

    def close(self):
        Licensed.open_now.discard(self)


class Stuck(Constant):
    """Never returns from the call of this name."""

    def __init__(self, call="reset"):
        super().__init__()
        self.call = call
        self.hang_in("make")

    def hang_in(self, call):
        if call == self.call:
            threading.Event().wait()

    def close(self):
        self.hang_in("close")

    def observe(self):
        self.hang_in("reset")
        return super().observe()


class Simulated(Constant):
    """Starts a program of its own, which would never end by itself."""

    def __init__(self):
        super().__init__()
        self.simulator = subprocess.Popen(["sleep", "1000"])

    def close(self):
        self.simulator.kill()
        self.simulator.wait()


class Chatty(Constant):
    def step(self, action):
        print("stepping", flush=True)
        return super().step(action)


for cls in (
    Returns,
    Unseeded,
    Drifts,
    Wide,
    Pictures,
    Dice,
    ReseededDice,
    Licensed,
    Stuck,
    Simulated,
    Chatty,
):
    gymnasium.register(f"{cls.__name__}-v0", cls, max_episode_steps=50)
