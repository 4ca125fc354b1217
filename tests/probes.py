"""Small Gymnasium environments with known answers."""

import os
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class MotorError(Exception):
    """Cannot be pickled."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code, self.lock = code, threading.Lock()


class Constant(gymnasium.Env):
    """Reward 1 at a constant observation, for ever."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=None, fault=None, sleep=0.0, hung_file=None):
        self.length, self.fault, self.sleep, self.total = length, fault, sleep, 0
        self.hung_file = hung_file  # Made when the step that hangs has begun.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        return np.ones(1, np.float32)

    def reward(self, action):
        return 1.0

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.reward(action)
        self.time, self.total = self.time + 1, self.total + 1
        time.sleep(self.sleep)
        observation = self.observe()
        if self.total > 40:
            if self.fault == "raise":
                raise MotorError(7, "the motor burnt out")
            if self.fault == "hang":
                if self.hung_file:
                    Path(self.hung_file).touch()
                time.sleep(1000)
            if self.fault == "die":
                os._exit(1)
            if self.fault == "observation":
                observation = observation * np.inf
            reward = {"reward": np.nan, "huge": 1e38}.get(self.fault, reward)
        return observation, reward, self.time == self.length, False, {}


class Clock(Constant):
    """Shows the time in a Discrete space, and pays only for an episode's last step."""

    observation_space = spaces.Discrete(6, start=10)

    def observe(self):
        return 10 + self.time

    def reward(self, action):
        return float(self.time + 1 == self.length)


class Match(Constant):
    """Pays for naming the sign of an observation near 1000, with actions -1 and 0."""

    action_space = spaces.Discrete(2, start=-1)

    def observe(self):
        self.sign = self.np_random.integers(2)
        return np.array([999.5 + self.sign], np.float32)

    def reward(self, action):
        return float(action + 1 == self.sign)


class Aim(Constant):
    """The best action is 13, in bounds that are not centred on zero."""

    action_space = spaces.Box(10, 14, (1, 1), np.float32)

    def reward(self, action):
        return -float((action.item() - 13) ** 2)


class Steered(Constant):
    """With continuous actions, which change nothing."""

    action_space = Aim.action_space


class SteeredClock(Clock):
    action_space = Aim.action_space


class Where(Constant):
    """Shows its process, and its limit on threads."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def observe(self):
        return np.array([os.getpid(), os.getenv("OMP_NUM_THREADS", 0)], np.float32)


class Fussy(Constant):
    """Has ragged info, float64 bounds, and works only on the thread that made it."""

    action_space = spaces.Box(-0.1, 0.1, (1,), np.float64)

    def __init__(self):
        super().__init__()
        self.thread = threading.get_ident()

    def step(self, action):
        assert threading.get_ident() == self.thread
        return *super().step(action)[:4], {"legal": np.arange(self.np_random.integers(1, 9))}


class Picture(Constant):
    def __init__(self, side=48):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (side, side, 3), np.uint8)

    def observe(self):
        return np.zeros(self.observation_space.shape, np.uint8)


class Nested(Constant):
    observation_space = spaces.Dict({"a": spaces.Text(2)})


class Buttons(Constant):
    action_space = spaces.Dict({"a": spaces.Text(2)})


class Locks(Constant):
    """Pays for turning each of two dials to the number that it is shown. A jammed one raises."""

    observation_space = spaces.Dict(
        {
            "code": spaces.MultiDiscrete([3, 2], start=[5, 0]),
            "noise": spaces.Tuple([spaces.Box(0, 255, (5, 5), np.uint8), spaces.Discrete(2)]),
        }
    )
    action_space = spaces.MultiDiscrete([3, 2], start=[5, 0])

    def observe(self):
        self.code = self.np_random.integers([5, 0], [8, 2])
        self.jammed = (self.code[0] - 4) % 3
        return {"code": self.code, "noise": (np.full((5, 5), 9, np.uint8), 1)}

    def action_masks(self):
        return np.arange(5) != self.jammed

    def reward(self, action):
        assert action[0] - 5 != self.jammed
        return float((action == self.code).all())


class Doors(Constant):
    """The highest door that is open pays. A shut one raises, and none is open at the end."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4))
    action_space = spaces.Discrete(4)

    def observe(self):
        self.open = self.np_random.permutation([1, 1, 0, 0]).astype(np.int8)
        return {"action_mask": self.open * (self.time != self.length)}

    def reward(self, action):
        assert self.open[action]
        return float(action == np.flatnonzero(self.open)[-1])


for name, cls, limit, kwargs in [
    ("Endless", Constant, 5, {}),
    ("Forever", Constant, None, {}),
    ("OneStep", Constant, None, {"length": 1}),
    ("Clock", Clock, None, {"length": 4}),
    ("SteeredEndless", Steered, 5, {}),
    ("SteeredClock", SteeredClock, None, {"length": 4}),
    ("Match", Match, None, {"length": 1}),
    ("Aim", Aim, None, {"length": 1}),
    ("Slow", Where, 5, {"sleep": 0.005}),
    ("Fussy", Fussy, 5, {}),
    ("Locks", Locks, None, {"length": 1}),
    ("Doors", Doors, None, {"length": 3}),
    ("Nested", Nested, 5, {}),
    ("Buttons", Buttons, 5, {}),
    *[
        (f"Fault_{f}", Constant, 5, {"fault": f})
        for f in ("raise", "die", "hang", "reward", "observation", "huge")
    ],
    *[
        (f"Rank1_{f}", Constant, 5, {"fault": f if "--rank=1" in sys.argv else None})
        for f in ("die", "hang", "reward")
    ],
]:
    gymnasium.register(f"{name}-v0", cls, max_episode_steps=limit, kwargs=kwargs)
