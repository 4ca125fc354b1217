"""How a report shows population-based training.

Members copy each other and change their settings, so they are neither seeds nor fixed configs. A
population counts as one run: its winner, whose curve follows the trials that its policy was in.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..ranking.lineages import along_lineages
from ..ranking.runs import Group, Run
from ..ranking.standings import standings
from ..sweeping.folder import SweepFolder
from ..sweeping.options import FIELDS


def with_winners(runs: Sequence[Run]) -> tuple[list[Run], list[dict[str, Any]]]:
    """The runs with each population's members replaced by its winner, and those populations."""
    by_sweep: dict[Path, list[Run]] = {}
    for run in runs:
        if run.lineage:
            by_sweep.setdefault(run.path.resolve().parent, []).append(run)
    kept, populations = [run for run in runs if not run.lineage], []
    for members in by_sweep.values():
        winner = _winner(along_lineages(members))
        kept.append(winner._replace(settings=_settings_of_search(winner)))
        populations.append(_described(winner, members))
    return kept, populations


def _settings_of_search(winner: Run) -> dict[str, Any]:
    """With what tells one search from another, so that only its repeats are taken for its seeds."""
    search, mutated = "pbt", dict.fromkeys(winner.lineage[-1]["settings"], "pbt")
    if (sweep := SweepFolder(winner.path.resolve().parent)).manifest.is_file():
        plan, _ = sweep.read()
        search += f" of {plan.samples}"
        for name, value in plan.options.items():
            if name.startswith("pbt_") and value != FIELDS[name].default:
                search += f", {name.removeprefix('pbt_')} {value:g}"
        mutated = {key: f"from {axis}" for key, axis in plan.axes.items()}
    return {"search": search} | winner.settings | mutated


def _winner(members: list[Run]) -> Run:
    """By the training return, as the sweep ranked them, whichever metric is reported."""
    by_name = {run.path.name: run for run in members}
    groups = [
        Group(name, run.settings, [run._replace(series=run.training)])
        for name, run in by_name.items()
    ]
    return by_name[standings(groups, 1)[0].group.label]


def _described(winner: Run, members: list[Run]) -> dict[str, Any]:
    mutated = winner.lineage[-1]["settings"]
    return {
        "environment": winner.settings["env.name"],
        "folder": str(winner.path.parent),
        "steps": winner.outcome.get("steps", winner.lineage[-1]["step"]),
        "winner": winner.path.name,
        "lineage": winner.lineage,
        "members": {
            member.path.name: {
                "first_settings": {key: member.settings[key] for key in mutated},
                "lineage": member.lineage,
            }
            for member in members
        },
    }
