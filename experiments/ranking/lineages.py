"""The curves of population-based training, which follow each policy from trial to trial."""

from collections.abc import Mapping

import numpy as np

from ..runs.series import Series
from .runs import Run


def along_lineages(trials: list[Run]) -> list[Run]:
    """One sweep's trials, each with the rows of the trials that its policy was in."""
    series = {run.path.name: run.series for run in trials}
    training = {run.path.name: run.training for run in trials}
    return [
        run._replace(series=_spliced(run, series), training=_spliced(run, training))
        for run in trials
    ]


def _spliced(run: Run, by_name: Mapping[str, Series]) -> Series:
    """If an ancestor's folder is not among these, the run's own rows have to do."""
    if not (stages := run.lineage) or not all(stage["trial"] in by_name for stage in stages):
        return by_name[run.path.name]
    ends, pieces = [*(stage["step"] for stage in stages[1:]), np.inf], []
    for stage, end in zip(stages, ends, strict=True):
        rows = by_name[stage["trial"]]
        pieces.append(np.stack(rows)[:, (rows.steps > stage["step"]) & (rows.steps <= end)])
    return Series(*np.concatenate(pieces, axis=1))
