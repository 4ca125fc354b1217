"""The run that a sweep's folder stands for."""

import json
from pathlib import Path

from ...envs import InputError
from .folder import RANKING, SWEEP_MANIFEST, RunFolder


def run_or_best(path: str | Path) -> Path:
    """A run folder as it is, or the best trial in a sweep's ranking."""
    folder = RunFolder(path)
    if not (folder.path / SWEEP_MANIFEST).is_file():
        return folder.path
    try:
        rows = json.loads((folder.path / RANKING).read_bytes())
        winners = [row for row in rows if row["rank"] == 1 and row["best_trial"]]
        trials = [folder.path / Path(row["best_trial"]).name for row in winners]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{folder.path} has no ranking yet. Name a trial's folder, or finish the sweep with: "
            f"shoal sweep --resume={folder.quoted}"
        ) from error
    if not trials:
        raise InputError(f"no trial of {folder.path} has a score yet. Name a trial's folder.")
    if len(trials) > 1:
        named = [
            f"{trial} for {row.get('task')}" for trial, row in zip(trials, winners, strict=True)
        ]
        raise InputError(
            f"{folder.path} has {len(named):,} tasks, each with its own best trial. Name one, such "
            f"as {'; '.join(named[:5])}. If the tasks' scores can be compared, say what names a "
            f"task, as in: shoal sweep --resume={folder.quoted} --task=env"
        )
    return trials[0]
