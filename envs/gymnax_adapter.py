"""gymnax: environments that compile into the training program."""

from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp

from .interface import DeviceEnv, EnvConfig, TimeStep
from .spaces import Box, convert_spaces


class _State(NamedTuple):
    inner: Any
    observation: jax.Array
    resetting: jax.Array


def names() -> list[str]:
    return list(gymnax.registered_envs)


def kind(name: str) -> str:
    return "minatar" if name.endswith("-MinAtar") else "classic"


def make(config: EnvConfig) -> DeviceEnv:
    env: Any
    params: Any
    env, params = gymnax.make(config.name)
    if config.max_episode_steps:
        params = params.replace(max_steps_in_episode=config.max_episode_steps)
    observations, actions = convert_spaces(
        env.observation_space(params), env.action_space(params), config.name
    )

    def observe(observation: jax.Array) -> jax.Array:
        return jnp.asarray(observation, observations.dtype).reshape(observations.shape)

    def reset(key: jax.Array) -> tuple[_State, jax.Array]:
        observation, inner = env.reset(key, params)
        # Weak types would change at the first step, and the program would compile twice.
        inner = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), inner)
        return _State(inner, observe(observation), jnp.array(False)), observe(observation)

    def step(state: _State, action: jax.Array, key: jax.Array) -> tuple[_State, TimeStep]:
        if isinstance(actions, Box):
            action = jnp.clip(action.reshape(actions.shape), actions.low, actions.high)
        observation, inner, reward, terminated, truncated, info = env.step(
            key, state.inner, action, params
        )
        # gymnax resets within the step that ends an episode. Its new state is held for one
        # step, so that the last observation has a row of its own, as on the other back ends.
        valid = ~state.resetting
        terminated, truncated = (valid & flag.reshape(()) for flag in (terminated, truncated))
        done = terminated | truncated
        reward = jnp.where(valid, jnp.asarray(reward, jnp.float32).reshape(()), 0)
        seen = jnp.where(valid, observe(info["final_observation"]), state.observation)
        inner = jax.tree.map(lambda new, held: jnp.where(valid, new, held), inner, state.inner)
        return (
            _State(inner, observe(observation), done),
            TimeStep(seen, reward, terminated, truncated, valid, reward, done),
        )

    # Tracing now makes a faulty environment fail before a run starts.
    key = jax.random.key(0)
    action = jnp.zeros(actions.shape, actions.dtype)
    jax.eval_shape(lambda: step(reset(key)[0], action, key))
    return DeviceEnv(config.name, observations, actions, reset, step)
