"""The learning curves of Shoal's own reported runs, which a report can draw beside a user's.

`benchmarks/scores.py` trains those runs and writes `references.jsonl`, with a line for each preset
on each task.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .estimates import estimate
from .runs import Group

FILE = Path(__file__).with_suffix(".jsonl")
# Runs that differ in these, or in env.kwargs, face different problems, and cannot be compared.
_DEFINE_THE_TASK = (
    *("env.name", "env.backend", "env.wrappers", "env.max_episode_steps"),
    *("env.frame_size", "env.sticky_actions"),
)


def task_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's settings that define its task, less the ones that are turned off."""
    kwargs = {key: value for key, value in settings.items() if key.startswith("env.kwargs.")}
    return {key: settings[key] for key in _DEFINE_THE_TASK if settings[key]} | kwargs


def read_references() -> list[dict[str, Any]]:
    return [json.loads(line) for line in FILE.read_text(encoding="utf-8").splitlines()]


def references_for(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """What a report gives of the references for one environment's configs. It warns of none."""
    references, tasks = read_references(), [task_of(group.settings) for group in groups]
    longest = max(group.settings["steps"] for group in groups)
    if matching := [each for each in references if each["task"] in tasks]:
        return [_described(each, longest) for each in matching]
    name, names = tasks[0]["env.name"], sorted({each["task"]["env.name"] for each in references})
    why = (
        "with these runs' env settings, which differ from the presets'"
        if name in names
        else f"(there are curves for {', '.join(names)})"
    )
    logging.getLogger("shoal").warning("there is no reference curve for %s %s", name, why)
    return []


def _described(reference: dict[str, Any], longest: int) -> dict[str, Any]:
    """Its curve is cut at its first point that is not before `longest` steps."""
    at, seeds = reference["at"], reference["seeds"]
    end = np.searchsorted(at, longest) + 1
    return {
        "label": f"reference: {reference['agent']}, {reference['preset']} preset",
        "steps": reference["steps"],
        "seeds": len(seeds),
        "final": estimate([seed["returns"][-1] for seed in seeds])._asdict(),
        "curve": {"at": at[:end], **estimate([seed["returns"][:end] for seed in seeds])._asdict()},
    }
