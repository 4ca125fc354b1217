"""Small environments of the form `JaxEnv`, with known answers."""

import dataclasses

import jax
import jax.numpy as jnp

from shoal.envs import Box, Discrete, JaxEnv


def clock(length=4):
    """Shows its time and a number that it drew at its reset, and pays 1 at the end."""

    def reset(key):
        state = {"time": 0, "drawn": jax.random.uniform(key), "key": key}
        return state, jnp.array([0, state["drawn"]])

    def step(state, action, key):
        state = state | {"time": state["time"] + 1}
        ended = state["time"] == length
        return state, jnp.array([state["time"], state["drawn"]]), ended, ended, False

    return JaxEnv(Box((2,)), Discrete(2), reset, step)


def _endless(step):
    return JaxEnv(Box((1,)), Discrete(2), lambda key: (0, jnp.ones(1)), step, max_episode_steps=5)


Endless = _endless(lambda state, action, key: (state, jnp.ones(1), 1, False, False))
four_values = _endless(lambda state, action, key: (state, jnp.ones(1), 1, False))
two_rewards = _endless(lambda state, action, key: (state, jnp.ones(1), jnp.ones(2), False, False))
float_state = _endless(lambda state, action, key: (state + 0.5, jnp.ones(1), 1, False, False))
wrong_shape = dataclasses.replace(Endless, observation_space=Box((3,)))
no_space = dataclasses.replace(Endless, action_space=2)
number = 7
