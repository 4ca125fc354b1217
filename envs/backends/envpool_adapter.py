"""envpool: Atari, MuJoCo and more, stepped in C++ threads."""

import dataclasses
import functools
import importlib
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .opengl import MUJOCO_CAN_DRAW

# isort: split
import envpool
from envpool.registration import registry

from ..errors import InputError, RunError, UnknownKeyword
from ..hangs import HangDetector
from ..interface import EnvBatch, EnvConfig, HostEnv
from ..spaces import Box
from .adapting.space_conversion import convert_spaces
from .adapting.vector_info import VectorInfo
from .adapting.vector_rules import VectorRules
from .atari import AtariRules, describe_protocol, frame_lines, frame_space
from .envpool_xla import TraceablePool, has_xla

# envpool gives float64 bounds for its float32 spaces, and Gymnasium warns of each.
warnings.filterwarnings("ignore", message=".*precision lowered by casting to float32")
_SET_BY_SHOAL = {"num_envs", "batch_size", "num_threads", "seed", "env_seed", "max_num_players"}
_SET_FOR_ATARI = {"img_height", "img_width", "repeat_action_probability", "reward_clip"}
_KINDS = {"atari": "atari", "mujoco": "mujoco", "classic_control": "classic", "toy_text": "classic"}
_NO_TIME_LIMIT = 2**31 - 1  # The max_episode_steps of a task that has none.
_BOOKKEEPING = {"env_id", "elapsed_step", "players"}
_ATARI_BOOKKEEPING = {"lives", "ram", "reward", "terminated"}


def names() -> list[str]:
    return envpool.list_all_envs()


def kind(name: str) -> str | None:
    return _KINDS.get(_family(name))


def is_built_in(name: str) -> bool:
    return True


def keywords(name: str) -> set[str]:
    taken = _SET_BY_SHOAL | ({"episodic_life", *_SET_FOR_ATARI} if kind(name) == "atari" else set())
    module, spec_class, _ = registry.specs[name]
    return set(getattr(importlib.import_module(module), spec_class)._config_keys) - taken


def require_can_run(name: str) -> None:
    """Raise what `make` would. Atari games are passed over, as each takes a moment to load."""
    if registry.specs[name][2].get("max_num_players", 1) > 1:
        raise _several_players(name)
    if kind(name) != "atari":
        make(EnvConfig(name))


def make(config: EnvConfig) -> HostEnv:
    atari, options = kind(config.name) == "atari", _options(config)
    spec: Any = envpool.make_spec(config.name, **options)
    _require_supported(spec, config)
    observations, actions = convert_spaces(
        spec.gymnasium_observation_space, spec.gymnasium_action_space, config
    )
    if atari and isinstance(observations, Box):
        observations = frame_space(observations, config, stacked=options.get("gray_scale", True))

    def make_pool(seeds: Sequence[int], threads: int, **more: Any) -> Any:
        sizes = {"num_envs": len(seeds), "env_seed": list(seeds), "num_threads": threads}
        make = functools.partial(envpool.make_gymnasium, config.name, **sizes, **options, **more)
        return env.hangs.call("the constructor", make)

    def open_batch(seeds: Sequence[int], cores: int, whole: bool = False, **more: Any) -> EnvBatch:
        if _family(config.name) == "vizdoom":
            # Each game makes this folder. Of two that try at once, one dies and the pool hangs.
            Path("_vizdoom").mkdir(exist_ok=True)
            # A pool forks its games at once. The first fork ends OpenBLAS's threads, and two forks
            # that both try to can deadlock. So one game is started alone beforehand.
            make_pool(seeds[:1], 1).close()
        pool = make_pool(seeds, min(config.threads or cores, len(seeds)), **more)
        ignored = _BOOKKEEPING | (_ATARI_BOOKKEEPING if atari else set())
        rules = VectorRules(env, pool)
        if atari:
            by_lives = config.episodic_life and not (whole and config.space_rules >= 3)
            games = dataclasses.replace(config, episodic_life=by_lives)
            rules = AtariRules(rules, spec.config, games)
        return TraceablePool(env, pool, VectorInfo(config, len(seeds), ignored), rules=rules)

    def open_to_render(seed: int) -> EnvBatch:
        if kind(config.name) == "mujoco" and not MUJOCO_CAN_DRAW:
            raise RunError(
                "MuJoCo cannot draw. Install EGL and OpenGL (Debian: libegl1 and libopengl0), "
                "and do not import envpool before Shoal does"
            )
        return open_batch([seed], 1, whole=True, render_mode="rgb_array")

    env = HostEnv(
        config.name,
        observations,
        actions,
        open_batch,
        open_to_render,
        frame_rate=15.0 if atari else HostEnv.frame_rate,
        hangs=HangDetector(config.name, config.timeout),
        has_time_limit=spec.config.max_episode_steps < _NO_TIME_LIMIT,
        open_to_evaluate=functools.partial(open_batch, whole=True),
        protocol=describe_protocol(config, spec.config) if atari else "",
        traceable=has_xla(spec),
    )
    return env


def _family(name: str) -> str:
    return registry.specs[name][0].split(".")[1]


def _options(config: EnvConfig) -> dict[str, Any]:
    """The arguments of envpool's `make`, but for those that differ between pools."""
    options: dict[str, Any] = {}
    if config.max_episode_steps:
        options["max_episode_steps"] = config.max_episode_steps
    if kind(config.name) == "atari":
        # envpool's defaults give the rest: 4 grey frames, skip 4, up to 30 no-ops, FIRE on reset.
        options |= {
            "img_height": frame_lines(config)[0],
            "img_width": config.frame_size,
            "repeat_action_probability": config.sticky_actions,
            "reward_clip": config.clip_rewards,
        }
    if config.kwargs:
        known = keywords(config.name) - options.keys()
        for key in config.kwargs.keys() - known:
            raise UnknownKeyword(key, known)
    if _family(config.name) == "vizdoom" and config.space_rules > 1:
        options["use_combined_action"] = True
    return options | dict(config.kwargs)


def _require_supported(spec: Any, config: EnvConfig) -> None:
    name = config.name
    if config.wrappers:
        raise InputError(
            f"envpool steps {name} in C++, where no wrapper can go. Leave out env.wrappers, or "
            "take the environment from Gymnasium, with --env.backend=gymnasium."
        )
    if spec.config.max_num_players > 1:
        raise _several_players(name)
    if getattr(spec.config, "auto_reset", False):
        raise InputError(
            f"{name} resets within the step that ends an episode, and so loses its last "
            f"observation. Use {name.replace('-AutoReset', '')}, without env.kwargs.auto_reset."
        )
    if (objectives := math.prod(map(abs, spec.state_array_spec["reward"].shape))) > 1:
        raise InputError(f"{name} has {objectives} rewards at each step. Choose a task with one.")
    if config.space_rules > 1 and not getattr(spec.config, "use_combined_action", True):
        raise InputError(
            f"with use_combined_action=false, {name}'s buttons are numbers of which all but "
            "exactly 0 press them, and no policy could let go. Leave that keyword out."
        )


def _several_players(name: str) -> InputError:
    return InputError(f"{name} has several players. Choose a single-agent environment.")
