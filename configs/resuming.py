"""Reading a saved run's config, and changing it for a resume."""

import dataclasses
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..envs import InputError
from ..launch.machine import prepare_gpus
from .files import naming, read_layer
from .imports import PASSED
from .inheritance import passed_again
from .migrations import migrated, older_values
from .resolution import from_settings, merge_layers, parse_settings
from .run_config import DEFAULT_AGENT, RunConfig, to_settings

# These change where a run executes, how long, or what is recorded, and not what it learns.
CHANGEABLE_ON_RESUME = (
    "steps",
    "devices",
    "log_every",
    "profile",
    "time_phases",
    "checkpoint_seconds",
    "eval.every",
    "env.threads",
    "env.subprocesses",
    "env.timeout",
    "actors.count",
    "actors.device",
    "workers",
    "hogwild.device",
    "hogwild.restarts",
    "processes",
    "cluster.*",
    "stop.*",
    "keep_every",
    "replay.*",
)
_MOST_CHANGES = 64  # Of `steps`, as a list in a config has no more entries.


def read_saved(path: Path) -> RunConfig:
    """A run folder's config. Presets play no part, so retuning them cannot change a saved run."""
    prepare_gpus()
    settings = read_settings(path)
    if "env.name" not in settings:
        raise InputError(f"{path} names no environment. Restore the file from a copy.")
    return from_settings(older_values(settings.get("agent.name", DEFAULT_AGENT)) | settings)


def read_settings(path: Path) -> dict[str, Any]:
    """What a stored file says, checked and typed, with nothing added."""
    layer = migrated(read_layer(path))
    with naming(path):
        return parse_settings(layer)


def can_change_on_resume(key: str) -> bool:
    return any(fnmatch(key, pattern) for pattern in CHANGEABLE_ON_RESUME)


def amend(saved: RunConfig, settings: Mapping[str, Any]) -> RunConfig:
    """The config with which a saved run goes on."""
    before = to_settings(saved)
    after = merge_layers(before, passed_again(saved.env.name, settings))
    for key, value in after.items():
        value = value if key != "network.module" or isinstance(value, str) else PASSED
        if value != before.get(key) and not can_change_on_resume(key):
            raise InputError(
                f"{key} is {before.get(key)} in this run, and cannot change on resume; only "
                f"{', '.join(CHANGEABLE_ON_RESUME)} can. To go on from this run's weights with "
                "other settings, use --start_from in place of --resume."
            )
    return from_settings(after)


def with_history(config: RunConfig, saved: RunConfig, done: int) -> RunConfig:
    """Record that a run which has taken `done` steps is to go on to another total."""
    until = min(done, saved.steps)
    if config.steps == saved.steps or until <= max(saved.earlier_until, default=0):
        return config
    history = {
        "earlier_steps": (*saved.earlier_steps, saved.steps),
        "earlier_until": (*saved.earlier_until, until),
    }
    if len(saved.earlier_steps) == _MOST_CHANGES:
        raise InputError(
            f"steps has been changed {_MOST_CHANGES} times, which is the most. Go on in a new run, "
            "with --start_from in place of --resume."
        )
    return dataclasses.replace(config, **history)
