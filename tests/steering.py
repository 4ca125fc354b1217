"""Hooks, and environments for them to change."""

import os
import signal

import gymnasium
import jax.numpy as jnp
import numpy as np

import shoal
from shoal.envs import Box, Discrete, JaxEnv


def dial(level=1.0, size=1, unread=0.5):
    """Pays for 10 steps the level that it had at the episode's start."""

    def step(paid, action, key):
        return paid, jnp.zeros(size), paid, False, False, {"paid": paid}

    return JaxEnv(Box((size,)), Discrete(2), lambda key: (level, jnp.zeros(size)), step, 10)


class Dial(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, level=1.0):
        self.level = level

    @property
    def fixed(self):
        return 1

    def reset(self, *, seed=None, options=None):
        self.paid, self.time = self.level, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), self.paid, False, self.time == 10, {}


def third_level(row, memory):
    return {"env.kwargs.level": 3.0} if row["step"] >= 300 else None


def by_rate(row, memory):
    return {"env": {"kwargs": {"level": round(1000 * row["learning_rate"])}}}


def longer_pole(row, memory):
    if os.environ.get("KILL_AT") and row["step"] >= int(os.environ["KILL_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    memory["calls"] = calls = memory.get("calls", 0) + 1
    rate = 1e-3 / calls + 1e-5 * (row["episode_return"] or 0)
    return {"env.kwargs.length": 0.5 + 0.25 * calls, "agent.learning_rate": rate}


def broken(row, memory):
    return 1 / (row["step"] < 300) and None


def stop_at(row, memory, step):
    return shoal.STOP if row["step"] >= step else None
