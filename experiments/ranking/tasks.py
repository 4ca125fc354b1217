"""Telling tasks apart. The raw scores of two tasks are never compared."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ...configs import Field, keywords
from ...envs import InputError, Setting

Declared = tuple[str, ...]
"""The settings that `--task` names. Empty if it was not given."""
FIELD = Field(
    Declared,
    (),
    Setting(
        "The settings that name a task, such as env.kwargs.name, or env for only the environment. "
        "Tasks are ranked apart. By default, all that can change what an episode pays do."
    ),
)
_CAN_CHANGE_THE_PAY = ("env.backend", "env.wrappers", "env.max_episode_steps", "env.sticky_actions")


def names_a_task(key: str, declared: Declared) -> bool:
    by_default = key in _CAN_CHANGE_THE_PAY or key.startswith("env.kwargs.")
    return key == "env.name" or (key in declared if declared else by_default)


def require_known(declared: Declared, settings: Collection[str]) -> None:
    """A misspelt name would put different tasks into one ranking."""
    known = sorted({"env", "env.name", *(key for key in settings if key.startswith("env."))})
    see = "Give env, or settings of the environment that these runs have."
    for key in declared:
        if key not in known:
            raise InputError.unknown("setting in --task", key, known, see)


def task_names(runs: Sequence[tuple[Mapping[str, Any], Declared]]) -> list[str]:
    """For each run's settings, its environment, with what tells its task from others there."""
    by_environment: dict[str, list[tuple[Mapping[str, Any], Declared]]] = {}
    for run in runs:
        by_environment.setdefault(run[0]["env.name"], []).append(run)
    keys = {name: _telling_apart(*zip(*own, strict=True)) for name, own in by_environment.items()}
    return [_name(settings, keys[settings["env.name"]]) for settings, _ in runs]


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """Each setting without its section, unless two would then have one name."""
    short = {key: key.rpartition(".")[2] for key in keys}
    return short if len(set(short.values())) == len(short) else {key: key for key in keys}


def _telling_apart(runs: Sequence[Mapping[str, Any]], declared: Iterable[Declared]) -> list[str]:
    """A setting that names the task for any of the runs does so for all."""
    keys, declared = sorted({key for settings in runs for key in settings}), set(declared)
    return [
        key
        for key in keys
        if any(names_a_task(key, each) for each in declared)
        and len({_exactly(settings.get(key, ...)) for settings in runs}) > 1
    ]


def _name(settings: Mapping[str, Any], keys: list[str]) -> str:
    names = short_names(keys)
    words = [f"{names[key]}={_exactly(settings[key])}" for key in keys if key in settings]
    return ", ".join([settings["env.name"], *words])


def _exactly(value: Any) -> str:
    """Text is quoted only if it could be taken for something else, as 1 or null could."""
    if isinstance(value, str) and value[:1].isalpha() and keywords.stays_text(value):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
