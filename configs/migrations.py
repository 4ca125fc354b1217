"""All that is known of the settings of older releases. A stored config is read as today's."""

from collections.abc import Mapping
from typing import Any

from ..launch.cluster import IDLE_WHEN_LOCAL
from . import keywords
from .run_config import NO_PARENT, schema

# Every run folder's config has these, and a file that someone typed seldom has them all.
_ALWAYS_STORED = {"seed", "checkpoint_seconds", "eval.max_steps"}
_ALWAYS_STORED |= {"env.name", "env.backend", "agent.name"}

# What a run did before these settings, or their present defaults, existed.
_BEFORE = {
    "actors.device": "learner",
    "devices": 1,
    "env.action_mask": False,
    "env.origins": (),
    "env.space_rules": 1,
    "network.critic_only": (),
    "network.least_deviation": 1e-4,
}
_REMOVED = ("agent.carry_returns",)
_NOT_VALUES = ("agent.name", "env.name", "env.wrappers", "network.module", *keywords.SECTIONS)


def older_values(agent: str) -> dict[str, Any]:
    """What a run that was stored without some settings had, where that is not their default."""
    own = {key: field.setting.in_older_runs for key, field in schema(agent).items()}
    return _BEFORE | {key: value for key, value in own.items() if value is not None}


def completed(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A config file's settings. One that a run stored is whole, so no preset shows through it."""
    if not layer.keys() >= _ALWAYS_STORED:
        return without_removed(layer)
    agent = str(layer["agent.name"])
    defaults = {
        key: field.default
        for key, field in schema(agent).items()
        if key.startswith(("agent.", "env.", "network.")) and key not in _NOT_VALUES
    }
    return defaults | older_values(agent) | migrated(layer)


def without_removed(layer: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in layer.items() if key not in _REMOVED}


def migrated(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, also without the defaults of their time that had no effect on their run."""
    idle: dict[str, Any] = dict(IDLE_WHEN_LOCAL) if layer.get("cluster.name") == "local" else {}
    idle |= {"start_policy": "best"} if layer.get("start_from") == NO_PARENT else {}
    kept = without_removed(layer)
    return {k: value for k, value in kept.items() if k not in idle or str(value) != str(idle[k])}
