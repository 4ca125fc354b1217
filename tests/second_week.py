"""Environments with `info`, with variants, and with actions of several parts."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Dice(gymnasium.Env):
    """Whatever the actions, episodes and their `info` follow from the seed."""

    action_space = spaces.Discrete(2)

    def __init__(self, sides=4, size=1):
        self.sides, self.observation_space = sides, spaces.Box(0, sides, (size,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(0), {"at_reset": 1}

    def observe(self, face):
        return np.full(self.observation_space.shape, face, np.float32)

    def step(self, action):
        face = int(self.np_random.integers(self.sides))
        info = {"cost": face, "name": "text", "ragged": np.arange(face + 2), "_own": 1}
        if face == 0:
            luck = self.np_random.random()
            info |= {"is_success": np.bool_(luck < 0.4), "stats": {"luck": luck}}
            info |= {"rare": np.array([luck])} if luck > 0.7 else {"rare": np.nan}
        return self.observe(face), 1.0, face == 0, False, info


class Gearbox(gymnasium.Env):
    """Pays for the gear that is shown, a push of 3, and a count of -2."""

    observation_space = spaces.Dict(gear=spaces.Discrete(3), action_mask=spaces.MultiBinary(8))
    action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=1),
        push=spaces.Box(2, 4, (1, 1)),
        rest=spaces.Tuple([spaces.Box(-2, 2, (1,), np.int64), spaces.Box(0, 500, (1,), np.int32)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gear = int(self.np_random.integers(3))
        return self.observe(), {}

    def observe(self):
        return {"gear": self.gear, "action_mask": np.int8(np.arange(8) != 7)}

    def step(self, action):
        assert self.action_space.contains(action) and action["rest"][0] != 2, action
        hits = int(action["gear"] == self.gear + 1) + int(action["rest"][0].item() == -2)
        return self.observe(), hits - abs(action["push"].item() - 3.5), True, False, {}


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2, note=None):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class Counted(Dice):
    made: ClassVar[list] = []

    def __init__(self, sides=4):
        super().__init__(sides)
        self.made.append(self)


class OnlyWins(Dice):
    """Says nothing at the end of an episode, unless it succeeded."""

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, {"is_success": True} if info.get("is_success") else {}


def make_dice(sides=4):
    return gymnasium.wrappers.TimeLimit(Dice(sides), 3)


def jax_dice():
    """Each step pays 1 and costs 3, and `twice` is twice the steps so far."""
    import jax
    import jax.numpy as jnp

    from shoal.envs import Box, Discrete, JaxEnv

    def step(count, action, key):
        ends, count = jax.random.uniform(key) < 0.25, count + 1
        info = {"twice": 2 * count, "cost": 3.0, "is_success": count > 0, "row": jnp.zeros(3)}
        return count, jnp.zeros(1), 1.0, ends, False, info

    return JaxEnv(Box((1,)), Discrete(2), lambda key: (0, jnp.zeros(1)), step)


gymnasium.register("Roll-v0", Dice)
