"""Ranking a sweep's configs, and writing the outcome."""

import csv
import io
import json
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from ...configs import from_settings, info_key, read_settings, to_yaml
from ...envs import InputError
from ..reporting.estimates import interquartile_mean
from ..runs.files import write_atomically, write_json
from ..runs.metrics import Row
from ..runs.stored_config import as_trained
from .folder import SweepFolder, Trial
from .plan import Plan

_REPORTED = ("status", "final_return", "average_return", "best_eval_return", "seconds", "error")
_PBT_CAUTION = "# The settings with which PBT's winner ended. `shoal report` shows its schedule.\n"


class SweepResult(NamedTuple):
    """What `sweep` returns."""

    folder: Path
    ranking: list[Row]
    """A row for each config, the best first."""
    trials: list[Row]
    """A row for each trial, as in results.csv."""
    best: Path | None
    """The run folder of the best config's best seed; None if no trial has a score."""

    def having(self, status: str) -> int:
        """The number of trials that are `finished`, `failed`, `stopped` or `waiting`."""
        return sum(trial["status"] == status for trial in self.trials)


def rank(folder: SweepFolder, plan: Plan, trials: list[Trial]) -> SweepResult:
    """By the seeds' interquartile mean, and at a tie by how soon they learnt.

    Configs with a seed that has no score come after those with none.
    """
    outcomes, seeds = {trial.name: trial.folder.outcome() for trial in trials}, len(plan.seeds)
    trials = [_as_it_ended(trial, outcomes[trial.name]) for trial in trials]
    sign = -1 if plan.options["lower_is_better"] else 1
    measures = dict.fromkeys(key for each in outcomes.values() for key in each if _is_measure(key))
    configs = [
        _config_row(trials[first : first + seeds], outcomes, plan.options["rank_by"], sign)
        for first in range(0, len(trials), seeds)
    ]

    def merit(row: Row) -> tuple[Any, ...]:
        score = sign * (row["score"] or 0)
        return row["scored"] == seeds, row["scored"] > 0, score, row["average"] or 0

    ordered = enumerate(sorted(configs, key=merit, reverse=True), 1)
    ranking = [{"rank": place} | row for place, row in ordered]
    rows = [
        {"rank": row["rank"], "score": row["score"], "trial": trial.name, **trial.point}
        | {"seed": trial.seed}
        | {key: outcomes[trial.name].get(key) for key in _REPORTED}
        | {"steps_taken": outcomes[trial.name].get("steps")}
        | {key: outcomes[trial.name].get(key) for key in measures}
        for row in ranking
        for trial in trials[row["config"] * seeds : (row["config"] + 1) * seeds]
    ]
    best = ranking[0]["best_trial"] if ranking else None
    return SweepResult(folder.path, ranking, rows, folder.path / str(best) if best else None)


def _is_measure(key: str) -> bool:
    return key in ("episode_length", "eval_return", "eval_length") or bool(info_key(key))


def _as_it_ended(trial: Trial, outcome: Row) -> Trial:
    """With the settings that population-based training last gave it, if any."""
    stages = outcome.get("lineage")
    return trial._replace(point=stages[-1]["settings"]) if stages else trial


def _config_row(trials: list[Trial], outcomes: dict[str, Row], metric: str, sign: int) -> Row:
    own = {trial.name: outcomes[trial.name] for trial in trials}
    scored = {
        name: (outcome[metric], outcome.get("average_return") or 0)
        for name, outcome in own.items()
        if outcome["status"] == "finished" and outcome.get(metric) is not None
    }
    score, average = interquartile_mean([*scored.values()]).tolist() if scored else (None, None)
    return {
        "config": trials[0].config,
        **trials[0].point,
        "score": score,
        "deviation": statistics.stdev(s for s, _ in scored.values()) if len(scored) > 1 else None,
        "average": average,
        "scored": len(scored),
        "failed": sum(outcome["status"] == "failed" for outcome in own.values()),
        "best_trial": max(
            scored, key=lambda name: (sign * scored[name][0], scored[name][1]), default=None
        ),
    }


def write_results(folder: SweepFolder, result: SweepResult, trials: list[Trial]) -> None:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerows([result.trials[0], *(map(_cell, row.values()) for row in result.trials)])
    write_atomically(folder.results, text.getvalue())
    write_json(folder.ranking, result.ranking)
    if result.best:  # With the first seed: the luckiest is no part of what was found.
        first = next(trial for trial in trials if trial.config == result.ranking[0]["config"])
        write_atomically(folder.best, _last_config(first))


def _last_config(trial: Trial) -> str | bytes:
    path = as_trained(trial.folder.config)
    if not (stages := trial.folder.outcome().get("lineage")):
        return path.read_bytes()
    config = from_settings(read_settings(path) | stages[-1]["settings"])
    return _PBT_CAUTION + to_yaml(config)


def run_or_best(path: str | Path) -> Path:
    """A run folder as it is, or a sweep's best trial."""
    if not (folder := SweepFolder(path)).manifest.is_file():
        return folder.path
    plan, points = folder.read()
    if (best := rank(folder, plan, folder.trials(plan, points)).best) is None:
        raise InputError(f"no trial of {folder.path} has a score yet. Name a trial's folder.")
    return best


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if value is None or type(value) in (int, float):
        return value
    text = as_text(value)
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1].isspace() else text
    )
