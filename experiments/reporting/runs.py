"""Finding runs, and grouping those that differ only in the seed. None of their code is imported."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...agents import ALGORITHMS
from ...configs import DEFAULT_AGENT, keywords, read_layer, schema, user_path
from ...envs import InputError
from ..runs import checkpoints
from ..runs.folder import PBT_ROUNDS, RunFolder
from ..runs.metrics import Row, read_rows
from ..runs.stored_config import as_trained
from ..training.lineage import InheritedSettings, Stage

_DEPTH, _POINTS = 3, 20_000
# These change neither what a run learns nor its speed, to speak of.
_INCIDENTAL = ("seed", "log_every", "checkpoint_seconds", "eval.every", "*restarts", "*timeout")
_INCIDENTAL += ("time_phases",)


class Run(NamedTuple):
    path: Path
    settings: dict[str, Any]
    status: str
    steps: np.ndarray
    seconds: np.ndarray
    returns: np.ndarray
    """With `steps` and `seconds`, at each logged row that has one. They may be empty."""
    outcome: Mapping[str, Any] = MappingProxyType({})
    """Its summary, if it has one."""

    @property
    def lineage(self) -> list[Stage]:
        """Empty unless it is a member of population-based training."""
        return self.outcome.get("lineage", [])


class Group(NamedTuple):
    """One config's seeds."""

    label: str
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def scored(self) -> list[Run]:
        return [run for run in self.runs if len(run.returns)]


def read_runs(folders: Sequence[str | Path], metric: str) -> list[Run]:
    """The runs in or under these folders, each once."""
    found: dict[Path, Path] = {}
    for folder in map(user_path, folders):
        if not (paths := list(_run_folders(folder, _DEPTH))):
            why = f"holds no run, to {_DEPTH} levels down" if folder.is_dir() else "is not a folder"
            raise InputError(f"{folder} {why}. Give folders that `shoal train` or `sweep` wrote.")
        found |= {path.resolve(): path for path in paths}
    return [_read(RunFolder(path), metric) for path in found.values()]


def by_environment(runs: Sequence[Run]) -> dict[str, list[Group]]:
    """Each environment's configs, labelled by their agent and by what differs within it."""
    nested: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        configs = nested.setdefault(run.settings["env.name"], {})
        configs.setdefault(json.dumps(_essential(run), sort_keys=True), []).append(run)
    return {name: _labelled(list(configs.values())) for name, configs in nested.items()}


def differing(groups: Sequence[Group]) -> list[str]:
    """The settings that are not the same in all of these."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    return [key for key in keys if len({show(group.settings.get(key)) for group in groups}) > 1]


def of_agent(groups: Sequence[Group], agent: str) -> list[Group]:
    return [group for group in groups if group.settings["agent.name"] == agent]


def show(value: Any) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _essential(run: Run) -> dict[str, Any]:
    return {
        key: value
        for key, value in run.settings.items()
        if keywords.is_keyword(key) or not any(fnmatch(key, pattern) for pattern in _INCIDENTAL)
    }


def _labelled(configs: list[list[Run]]) -> list[Group]:
    groups, labelled = [Group("", _essential(runs[0]), runs) for runs in configs], []
    agents = dict.fromkeys(group.settings["agent.name"] for group in groups)
    for agent in agents:
        keys = differing(own := of_agent(groups, agent))
        short = [key.rpartition(".")[2] for key in keys]
        names = short if len(set(short)) == len(short) else keys
        for group in own:
            words = [agent] if len(agents) > 1 or not keys else []
            words += [
                f"{n}={show(group.settings.get(k))}" for n, k in zip(names, keys, strict=True)
            ]
            labelled.append(group._replace(label=", ".join(words)))
    return labelled


def _run_folders(folder: Path, depth: int) -> Iterator[Path]:
    if (run := RunFolder(folder)).manifest.is_file() and run.config.is_file():
        yield folder
    elif depth and os.access(folder, os.R_OK | os.X_OK) and folder.is_dir():
        for inner in sorted(folder.glob("[!.]*")):
            yield from _run_folders(inner, depth - 1)


def _read(folder: RunFolder, metric: str) -> Run:
    folder.require_run()
    outcome = folder.outcome()
    if "steps" not in outcome and (folder.path.parent / PBT_ROUNDS).exists():  # It was cut off.
        checkpoint = checkpoints.load_latest(folder.checkpoints)
        lineage = checkpoint.record.hooks.get(InheritedSettings.name, {}) if checkpoint else {}
        summary = checkpoint.record.summary() if checkpoint else {}
        outcome |= summary | {"lineage": lineage.get("stages", [])}
    if (status := outcome["status"]) not in ("finished", "failed"):
        status = "unfinished"
    step = "eval_step" if metric == "eval_return" else "step"
    try:
        rows = (
            row
            for row in _without_start_up(read_rows(folder.metrics))
            if row.get(metric) is not None
        )
        points = np.array([(r.get(step, r["step"]), r["seconds"], r[metric]) for r in rows], float)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder.metrics} is damaged. Restore it, or leave that run out."
        ) from error
    points = points.reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1)]
    steps, seconds, returns = points[:: -max(len(points) // _POINTS, 1)][::-1].T
    return Run(folder.path, _settings(folder), status, steps, seconds, returns, outcome)


def _without_start_up(rows: Iterator[Row]) -> Iterator[Row]:
    """It would tell more of what was in the compilation cache than of the config."""
    spent = 0.0
    for row in rows:
        spent += row.get("seconds/setup", 0) + row.get("seconds/compile", 0)
        yield row | {"seconds": row["seconds"] - spent}


def _settings(folder: RunFolder) -> dict[str, Any]:
    """With the values that it had for settings that are newer than the run."""
    layer = read_layer(as_trained(folder.config))
    if "env.name" not in layer:
        raise InputError(f"{folder.config} names no environment. Restore the file from a copy.")
    agent = str(layer.get("agent.name", DEFAULT_AGENT))
    fields = schema(agent if agent in ALGORITHMS else DEFAULT_AGENT)
    own = () if agent in ALGORITHMS else ("agent.",)
    fields = {
        k: f for k, f in fields.items() if k not in keywords.SECTIONS and not k.startswith(own)
    }
    return (
        {key: field.in_older_runs for key, field in fields.items()}
        | {
            key: fields[key].parse(key, value)
            if key in fields
            else keywords.plain_value(key, value)
            for key, value in layer.items()
        }
        | {"agent.name": agent}
    )
