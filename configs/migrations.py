"""All that is known of the settings of older releases. A stored config is read as today's."""

from collections.abc import Mapping
from typing import Any

from ..launch.cluster import IDLE_WHEN_LOCAL
from . import keywords
from .run_config import NO_PARENT, schema

# Every run folder's config has these, and a file that someone typed seldom has them all.
_ALWAYS_STORED = {"seed", "checkpoint_seconds", "eval.max_steps"}
_ALWAYS_STORED |= {"env.name", "env.backend", "agent.name"}

# What a run did before these settings existed, where that is not their default.
_BEFORE = {
    "env.action_mask": False,
    "env.origins": (),
    "env.space_rules": 1,
    "network.critic_only": (),
    "network.least_deviation": 1e-4,
}
_REMOVED = ("agent.carry_returns",)
_NOT_VALUES = ("agent.name", "env.name", "env.wrappers", "network.module", *keywords.SECTIONS)


def older_values(agent: str) -> dict[str, Any]:
    """For each setting that a preset can give, its value in a run that was stored without it."""
    fields = schema(agent).items()
    return {
        key: field.default if (before := field.setting.in_older_runs) is None else before
        for key, field in fields
        if key.startswith(("agent.", "env.", "network.")) and key not in _NOT_VALUES
    } | _BEFORE


def completed(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A config file's settings. One that a run stored is whole, so no preset shows through it."""
    if not layer.keys() >= _ALWAYS_STORED:
        return without_removed(layer)
    return older_values(str(layer["agent.name"])) | migrated(layer)


def without_removed(layer: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in layer.items() if key not in _REMOVED}


def migrated(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, also without the defaults of their time that had no effect on their run."""
    idle: dict[str, Any] = dict(IDLE_WHEN_LOCAL) if layer.get("cluster.name") == "local" else {}
    idle |= {"start_policy": "best"} if layer.get("start_from") == NO_PARENT else {}
    kept = without_removed(layer)
    return {k: value for k, value in kept.items() if k not in idle or str(value) != str(idle[k])}
