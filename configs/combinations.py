"""Refusing settings that are each valid, and do not go together."""

import dataclasses
from typing import TYPE_CHECKING, Any

from ..agents import ALGORITHMS
from ..envs import InputError

if TYPE_CHECKING:
    from .run_config import RunConfig


def check_combination(config: "RunConfig") -> None:
    _check_schedule(config)
    _check_placement(config)


def _changed(config: "RunConfig", section: str) -> list[str]:
    """The dotted keys of a section's settings that are not at their defaults."""
    values: Any = getattr(config, section)
    return [
        f"{section}.{field.name}"
        for field in dataclasses.fields(values)
        if getattr(values, field.name) != field.default
    ]


def _check_schedule(config: "RunConfig") -> None:
    agent, schedule = config.agent_name, config.schedule
    if schedule not in (own := ALGORITHMS[agent].schedules):
        able = ", ".join(name for name, entry in ALGORITHMS.items() if schedule in entry.schedules)
        raise InputError(
            f"{agent} does not run under --schedule={schedule}. "
            f"Use --schedule={' or '.join(own)}, or one of {able}."
        )
    actors = _changed(config, "actors")
    only_under = {
        "pipelined": [key for key in actors if key in ("actors.lag", "actors.freshest")],
        "hogwild": ["workers"] * bool(config.workers) + _changed(config, "hogwild"),
    }
    for needed, keys in only_under.items():
        if keys and schedule != needed:
            fix = "Add that, or drop it." if needed in own else f"{agent} has none, so drop it."
            raise InputError(f"{keys[0]} needs --schedule={needed}. {fix}")
    if schedule == "hogwild" and (keys := ["devices"] * (config.devices > 1) + actors):
        raise InputError(
            f"{keys[0]} does not apply to --schedule=hogwild, whose workers both act and learn. "
            "Use --workers, or another schedule."
        )


def _check_placement(config: "RunConfig") -> None:
    num_envs, devices, count = config.env.num_envs, config.devices, config.actors.count
    for name, parts in (("devices", devices), ("actors.count", count or devices)):
        if num_envs % parts:
            raise InputError(
                f"{name} ({parts}) must divide env.num_envs ({num_envs}), as each takes an equal "
                f"share. Use other --{name}, or --env.num_envs={num_envs + -num_envs % parts}."
            )
    if count % devices:
        raise InputError(
            f"devices ({devices}) must divide actors.count ({count}), as each actor feeds one "
            "device. Change either."
        )
    keys = [key for key in _changed(config, "actors") if key != "actors.lag"]
    if keys and config.env.backend == "gymnax":
        raise InputError(
            f"{keys[0]} does not apply to gymnax, which runs on the learner's devices. "
            "Leave it out, or choose another --env.backend."
        )
