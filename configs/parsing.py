"""From dotted keys to a run config that has been checked."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from ..agents import ALGORITHMS
from ..envs import InputError, Setting, settings_of_env
from . import keywords
from .checks import check_combination
from .files import MAX_BYTES, flatten
from .imports import find_algorithm, module_settings
from .run_config import DEFAULT_AGENT, RunConfig, schema, sections_of
from .unknown_names import unknown_settings
from .values import parse_value
from .wrappers import parse_wrappers
from .writing import nest, to_yaml

_ROOM_TO_RESUME = 1024  # Bytes, for settings that change.


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check dotted keys and give their values the right types."""
    name = parse_value("agent", settings.get("agent.name", DEFAULT_AGENT), str, Setting(""))
    fields = schema(name)
    if unknown := [key for key in settings if key not in fields and not keywords.is_keyword(key)]:
        of_all = {key: field for agent in ALGORITHMS for key, field in schema(agent).items()}
        see = f"See `shoal train --agent={name} --help`."
        raise unknown_settings(unknown, fields, of_all, f"{name} setting", see)
    if not isinstance(env := settings.get("env.name", ""), str | list | int | float | None):
        settings = _with_env_object(settings, env)
    if not isinstance(module := settings.get("network.module", ""), str):
        if not isinstance(module, nn.Module):
            raise InputError(
                f"network must be an import path or a Flax module, not {module!r:.60}. "
                "Pass MyNet(), and not the class."
            )
        settings = {**settings, **module_settings(module)}
    return {
        key: fields[key].parse(key, value) if key in fields else keywords.parse_keyword(key, value)
        for key, value in settings.items()
    }


def _with_env_object(settings: Mapping[str, Any], env: Any) -> dict[str, Any]:
    """With the settings that stand for it. Any wrappers that are given go around its own."""
    own = flatten({"env": settings_of_env(env)})
    merged = {**own, **settings, "env.name": own["env.name"]}
    if own.get("env.wrappers"):
        outer = parse_wrappers("env.wrappers", settings.get("env.wrappers", ()))
        merged["env.wrappers"] = [*own["env.wrappers"], *outer]
    return merged


def from_settings(settings: Mapping[str, Any]) -> RunConfig:
    """Build a config from dotted keys. Those left out take their defaults."""
    values = parse_settings(settings)
    if "env.name" not in values:
        raise InputError("no environment is named. Add one, such as --env=CartPole-v1.")
    agent = values.pop("agent.name", DEFAULT_AGENT)
    values.setdefault("schedule", find_algorithm(agent).schedules[0])
    nested = nest(values)
    sections = {name: cls(**nested.pop(name, {})) for name, cls in sections_of(agent).items()}
    config = RunConfig(agent, **sections, **nested)
    check_combination(config)
    has_keywords = config.env.kwargs or config.network.kwargs or config.env.wrappers
    if has_keywords and len(to_yaml(config).encode()) > MAX_BYTES - _ROOM_TO_RESUME:
        raise InputError(
            f"the kwargs do not fit a config of {MAX_BYTES // 1024} KiB. "
            "Put the large ones in a file, and pass that file's name."
        )
    return config
