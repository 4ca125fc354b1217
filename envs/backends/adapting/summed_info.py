"""`env.sum_info` for environments that run on the device."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ...interface import DeviceEnv, TimeStep


def with_summed_info(env: DeviceEnv, keys: Sequence[str]) -> DeviceEnv:
    """Under these keys, its `info` has the sum over the episode so far."""
    for key in keys:
        env.require_info_key("env.sum_info", key)

    def reset(key: jax.Array) -> tuple[Any, Any]:
        state, observation = env.reset(key)
        return (state, dict.fromkeys(keys, jnp.float32(0))), observation

    def step(state: Any, action: Any, key: jax.Array) -> tuple[Any, TimeStep]:
        inner, outcome = env.step(state[0], action, key)
        sums = {}
        for name, so_far in state[1].items():
            value = jnp.where(jnp.isfinite(outcome.info[name]), outcome.info[name], 0)
            sums[name] = jnp.where(outcome.valid, so_far + value, 0)
        return (inner, sums), outcome.with_info({**outcome.info, **sums})

    paint = env.render
    render = paint and (lambda state: paint(state[0]))
    inner = env.rebuilt
    rebuilt = inner and (lambda values: with_summed_info(inner(values), keys))
    return dataclasses.replace(env, reset=reset, step=step, render=render, rebuilt=rebuilt)
