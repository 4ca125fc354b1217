"""Merging defaults, presets, files and flags into a run config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..envs import InputError
from ..envs.registry import find_env
from ..launch.devices import configure_cpu, share_gpus
from .layers import flatten, read_layer
from .preset_files import preset_layer
from .run_config import DEFAULT_AGENT, RunConfig, from_settings, parse_settings, to_settings

# These change where a run executes, how long, or what is recorded, and not what it learns.
CHANGEABLE_ON_RESUME = (
    "steps",
    "devices",
    "log_every",
    "checkpoint_seconds",
    "eval.every",
    "env.threads",
    "env.subprocesses",
    "actors.count",
    "actors.device",
    "workers",
    "hogwild.device",
    "hogwild.restarts",
)


def resolve(
    settings: Mapping[str, Any], config: str | Path | None = None, preset: str | None = None
) -> RunConfig:
    """Later wins: defaults, the preset, the `config` file, `settings`."""
    given = flatten(settings)
    if config is not None:
        given = _checked(config, given.get("agent.name")) | given
    given = parse_settings(given)
    if "env.name" not in given:
        return from_settings(given)
    # Importing an environment may start JAX, after which the CPU cannot be split.
    configure_cpu(given.get("devices", 1))
    if given.get("hogwild.device") == "gpu":
        share_gpus()
    backend, kind = find_env(given["env.name"], given.get("env.backend", "auto"))
    tuned = preset_layer(given.get("agent.name", DEFAULT_AGENT), kind, given["env.name"], preset)
    return from_settings(tuned | given | {"env.backend": backend})


def read_saved(path: Path) -> RunConfig:
    """A run folder's config. Presets play no part, so retuning them cannot change a saved run."""
    settings = _checked(path)
    if "env.name" not in settings:
        raise InputError(f"{path} names no environment. Restore the file from a copy.")
    return from_settings(settings)


def amend(saved: RunConfig, settings: Mapping[str, Any]) -> RunConfig:
    """The config with which a saved run goes on."""
    before = to_settings(saved)
    after = parse_settings(before | flatten(settings))
    for key, value in after.items():
        if value != before.get(key) and key not in CHANGEABLE_ON_RESUME:
            raise InputError(
                f"{key} is {before.get(key)} in this run, and cannot change on resume; only "
                f"{', '.join(CHANGEABLE_ON_RESUME)} can. Start a new run with --config."
            )
    return from_settings(after)


def _checked(path: str | Path, agent: str | None = None) -> dict[str, Any]:
    """Read a file, so that a message about one of its settings names it."""
    layer = read_layer(path)
    named = {} if agent is None else parse_settings({"agent.name": agent})
    try:
        return parse_settings(layer | named)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
