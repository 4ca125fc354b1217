"""How a report shows population-based training.

Members copy each other and change their settings, so they are neither seeds nor fixed configs. A
population counts as one run: its winner, whose curve follows the trials that its policy was in.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..sweeping.folder import SweepFolder
from ..sweeping.options import FIELDS
from .runs import Run


def with_winners(runs: Sequence[Run]) -> tuple[list[Run], list[dict[str, Any]]]:
    """The runs with each population's members replaced by its winner, and those populations."""
    by_sweep: dict[Path, list[Run]] = {}
    for run in runs:
        if run.lineage:
            by_sweep.setdefault(run.path.resolve().parent, []).append(run)
    kept, populations = [run for run in runs if not run.lineage], []
    for members in by_sweep.values():
        winner = max(members, key=_merit)
        settings = _settings_of_search(winner)
        kept.append(_along_lineage(winner, members)._replace(settings=settings))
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


def _merit(member: Run) -> tuple[bool, float, float]:
    """The order in which the sweep ranked them."""
    final, average = (member.outcome.get(name) for name in ("final_return", "average_return"))
    return member.status == "finished", -np.inf if final is None else final, average or 0


def _along_lineage(winner: Run, members: list[Run]) -> Run:
    """If an ancestor's folder is not in the report, the winner's own rows have to do."""
    by_name, stages = {member.path.name: member for member in members}, winner.lineage
    if not all(stage["trial"] in by_name for stage in stages):
        return winner
    ends, pieces = [*(stage["step"] for stage in stages[1:]), np.inf], []
    for stage, end in zip(stages, ends, strict=True):
        run = by_name[stage["trial"]]
        within = (run.steps > stage["step"]) & (run.steps <= end)
        pieces.append(np.stack([run.steps, run.seconds, run.returns])[:, within])
    steps, seconds, returns = np.concatenate(pieces, axis=1)
    return winner._replace(steps=steps, seconds=seconds, returns=returns)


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
