"""Merging defaults, presets, files and flags into a run config."""

import dataclasses
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..envs import EnvConfig, InputError, find_env, named_protocol
from ..launch import configure_cpu
from ..launch.cluster import ONLY_FOR
from ..launch.machine import prepare_gpus
from .checks import check_conditions
from .files import flatten, naming, read_layer
from .imports import PASSED
from .inheritance import inherited_settings, passed_again
from .migrations import completed, migrated, older_values
from .parsing import from_settings, parse_settings
from .preset_files import choose_preset, preset_layer
from .run_config import DEFAULT_AGENT, RunConfig, schema, to_settings
from .writing import nest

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


def resolve(
    settings: Mapping[str, Any],
    config: str | Path | None = None,
    preset: str | None = None,
    parent: Mapping[str, Any] | None = None,
    *,
    refuse_idle: bool = True,
) -> RunConfig:
    """Later wins: defaults, the preset, the `config` file, `settings`.

    `parent` has the settings of the run that this one starts from. They win over the preset,
    unless one is named. `refuse_idle` refuses a given setting that would have no effect.
    """
    prepare_gpus()
    settings = passed_again(parent["env.name"], settings) if parent else settings
    given = given_settings(settings, config, parent["agent.name"] if parent else None)
    named = parse_settings({"preset": preset or given.get("preset", "auto")})["preset"]
    inherited = inherited_settings(parent, given) if parent else {}
    if "env.name" not in (known := inherited | given):
        return from_settings(given)
    # Importing an environment may start JAX, after which the CPU cannot be split.
    configure_cpu(known.get("devices", 1))
    env = EnvConfig(**nest(known)["env"])
    backend, kind = find_env(env.name, env.backend, env.kwargs, env.wrappers)
    agent = known.get("agent.name", DEFAULT_AGENT)
    chosen = choose_preset(agent, kind, env.name, named)
    tuned = preset_layer(agent, kind, chosen) | {"preset": chosen}
    below = tuned | inherited if named == "auto" else inherited | tuned
    decided = {"env.backend": backend, "preset": below["preset"]}
    if backend == "envpool" and (meant := named_protocol(env.name)):
        below = {"env.sticky_actions": meant.sticky_actions} | below
    resolved = from_settings(below | _implied(agent, given) | given | decided)
    for keys in (given, flatten(settings)) if refuse_idle else ():
        check_conditions(resolved, keys)
    return resolved


def given_settings(
    settings: Mapping[str, Any], config: str | Path | None, agent: str | None = None
) -> dict[str, Any]:
    """What the `config` file and `settings` say, checked one by one.

    `agent` is the one to assume if neither names any.
    """
    given, assumed = flatten(settings), {"agent.name": agent} if agent else {}
    if config is None:
        return parse_settings(assumed | given)
    in_file = _checked(config, assumed, given.get("agent.name"))
    merged = _over(in_file, given)
    outdated = outdated_by({key for key in given if merged.get(key) != in_file.get(key)})
    return {key: value for key, value in merged.items() if key in given or key not in outdated}


def outdated_by(changed: Collection[str]) -> set[str]:
    """What a run has recorded of its history holds only for the same length and the same parent."""
    outdated = {"earlier_steps", "earlier_until"} if "steps" in changed else set()
    return outdated | ({"start_sha256"} if {"start_from", "start_policy"} & {*changed} else set())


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
    after = _over(before, passed_again(saved.env.name, settings))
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


def _implied(agent: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The choices without which some of the given settings would do nothing, or be refused."""
    implied = {}
    for key, field in schema(agent).items():
        if key in given and field.setting.implies:
            name, value = field.setting.implies
            implied[f"{key.rpartition('.')[0]}.{name}"] = value
    return implied


def _over(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Both layers. Naming another launcher drops the earlier settings that it does not have."""
    if not isinstance(later.get("env.name", ""), str):  # An object brings settings of its own.
        agent = {"agent.name": earlier.get("agent.name", DEFAULT_AGENT)}
        later = parse_settings(agent | dict(later))
    merged = parse_settings({**earlier, **later})
    dropped = {
        key
        for key, launchers in ONLY_FOR.items()
        if "cluster.name" in later and key not in later and merged["cluster.name"] not in launchers
    }
    return {key: value for key, value in merged.items() if key not in dropped}


def _checked(path: str | Path, assumed: dict[str, Any], agent: str | None) -> dict[str, Any]:
    """Read a file, so that a message about one of its settings names it."""
    layer = read_layer(path)
    named = {} if agent is None else parse_settings({"agent.name": agent})
    with naming(path):
        return parse_settings(assumed | completed(layer) | named)
