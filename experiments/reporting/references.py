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

from ..ranking.estimates import estimate
from ..ranking.runs import Group

FILE = Path(__file__).with_suffix(".jsonl")
# Runs that differ in these, or in env.kwargs, face different problems, and cannot be compared.
_DEFINE_THE_TASK = (
    *("env.name", "env.backend", "env.wrappers", "env.max_episode_steps"),
    *("env.frame_size", "env.crop_frames", "env.sticky_actions"),
)


def task_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's settings that define its task, less the ones that are turned off."""
    kwargs = {key: value for key, value in settings.items() if key.startswith("env.kwargs.")}
    return {key: settings[key] for key in _DEFINE_THE_TASK if settings[key]} | kwargs


def read_references() -> list[dict[str, Any]]:
    return [json.loads(line) for line in FILE.read_text(encoding="utf-8").splitlines()]


def references_for(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """The references for one section's configs, which must all have the same task.

    If there are none, it warns, and says why.
    """
    references, (task, *others) = read_references(), [task_of(group.settings) for group in groups]
    longest = max((run.series.steps[-1] for group in groups for run in group.scored), default=0)
    name, tasks = task["env.name"], [each["task"] for each in references]
    if keys := _differences(task, others):
        why = f"these runs differ from each other in {keys}"
    elif task in tasks:
        return [_described(each, longest) for each in references if each["task"] == task]
    elif keys := _differences(task, [each for each in tasks if each["env.name"] == name]):
        why = f"these runs differ from Shoal's own in {keys}"
    else:
        why = f"there are curves only for {', '.join(sorted({each['env.name'] for each in tasks}))}"
    logging.getLogger("shoal").warning("no reference curve is drawn for %s, as %s", name, why)
    return []


def _differences(task: dict[str, Any], others: Sequence[dict[str, Any]]) -> str:
    keys = {key for other in others for key in task | other if task.get(key) != other.get(key)}
    return ", ".join(sorted(keys))


def _described(reference: dict[str, Any], longest: float) -> dict[str, Any]:
    """Its curve ends at the first point at or after `longest` steps."""
    at, seeds = reference["at"], reference["seeds"]
    end = np.searchsorted(at, longest) + 1
    return {
        "label": f"reference: {reference['agent']}, {reference['preset']} preset",
        "steps": reference["steps"],
        "seeds": len(seeds),
        "final": estimate([seed["returns"][-1] for seed in seeds])._asdict(),
        "curve": {"at": at[:end], **estimate([seed["returns"][:end] for seed in seeds])._asdict()},
    }
