"""envpool: Atari, MuJoCo and more, stepped in C++ threads.

Pools are stepped from the host, synchronously. envpool's `.xla()` interface corrupts memory on
float64 tasks in JAX's 32-bit mode, and defeats the compilation cache.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

from .opengl import MUJOCO_CAN_DRAW

# isort: split
import envpool
from envpool.registration import registry

from ..errors import InputError, RunError
from ..interface import EnvConfig, HostEnv
from ..spaces import Box, convert_spaces
from .vector_batch import VectorBatch

# envpool gives float64 bounds for its float32 spaces, and Gymnasium warns of each.
warnings.filterwarnings("ignore", message=".*precision lowered by casting to float32")
_SET_BY_SHOAL = {"num_envs", "batch_size", "num_threads", "seed", "env_seed", "max_num_players"}


def names() -> list[str]:
    return envpool.list_all_envs()


def kind(name: str) -> str:
    family = registry.specs[name][0].split(".")[1]
    return family if family in ("atari", "mujoco") else "classic"


def is_built_in(name: str) -> bool:
    return True


def make(config: EnvConfig) -> HostEnv:
    atari = kind(config.name) == "atari"
    options: dict[str, Any] = {}
    if config.max_episode_steps:
        options["max_episode_steps"] = config.max_episode_steps
    if atari:
        # envpool's defaults give the rest: 4 grey frames, skip 4, up to 30 no-ops, FIRE on reset.
        options |= {
            "img_height": config.frame_size,
            "img_width": config.frame_size,
            "repeat_action_probability": config.sticky_actions,
            "episodic_life": config.episodic_life,
            "reward_clip": config.clip_rewards,
        }
    if config.kwargs:
        known = set(envpool.make_spec(config.name).config._fields) - _SET_BY_SHOAL - options.keys()
        for key in config.kwargs.keys() - known:
            see = f"It has {', '.join(sorted(known))}."
            raise InputError.unknown(f"{config.name} keyword", key, known, see)
        options |= config.kwargs
    spec: Any = envpool.make_spec(config.name, **options)
    if spec.config.max_num_players > 1:
        raise InputError(f"{config.name} has several players. Choose a single-agent environment.")
    observations, actions = convert_spaces(
        spec.gymnasium_observation_space, spec.gymnasium_action_space, config.name
    )
    if atari and isinstance(observations, Box) and options.get("gray_scale", True):
        observations = dataclasses.replace(observations, stacked=True)

    def open_batch(seeds: Sequence[int], cores: int, **more: Any) -> VectorBatch:
        pool = envpool.make_gymnasium(
            config.name,
            num_envs=len(seeds),
            env_seed=list(seeds),
            num_threads=min(config.threads or cores, len(seeds)),
            **options,
            **more,
        )
        return VectorBatch(config.name, pool, atari=atari)

    def open_to_render(seed: int) -> VectorBatch:
        if kind(config.name) == "mujoco" and not MUJOCO_CAN_DRAW:
            raise RunError(
                "MuJoCo cannot draw. Install EGL and OpenGL (Debian: libegl1 and libopengl0), "
                "and do not import envpool before Shoal does"
            )
        return open_batch([seed], 1, render_mode="rgb_array")

    frame_rate = 15.0 if atari else HostEnv.frame_rate
    return HostEnv(config.name, observations, actions, open_batch, open_to_render, frame_rate)
