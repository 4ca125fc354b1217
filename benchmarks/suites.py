"""Two JAX suites as `JaxEnv`s, for gpu.py. Each needs its package: craftax, or playground."""

from typing import Any

import jax

from shoal.envs import Box, Discrete, JaxEnv


def craftax() -> JaxEnv:
    """Craftax-Classic, with symbolic observations."""
    from craftax.craftax_env import make_craftax_env_from_name

    game = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=False)
    params = game.default_params

    def step(state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        observation, state, reward, done, _ = game.step(key, state, action, params)
        truncated = state.timestep >= params.max_timesteps
        return state, observation, reward, done & ~truncated, truncated

    spaces = Box(game.observation_space(params).shape), Discrete(game.action_space(params).n)
    return JaxEnv(*spaces, lambda key: game.reset(key, params)[::-1], step)


def playground(task: str = "CartpoleBalance") -> JaxEnv:
    from mujoco_playground import registry

    game = registry.load(task, config_overrides={"impl": "jax"})

    def reset(key: jax.Array) -> tuple[Any, ...]:
        state = game.reset(key)
        return state, state.obs

    def step(state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        state = game.step(state, action)
        return state, state.obs, state.reward, state.done > 0, False

    spaces = Box((game.observation_size,)), Box((game.action_size,), -1, 1)
    limit = registry.get_default_config(task).episode_length
    return JaxEnv(*spaces, reset, step, max_episode_steps=limit)
