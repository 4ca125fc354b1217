"""The scores and the order of one task's configs, for a sweep's table and for a report alike."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .estimates import interquartile_mean
from .runs import Group, Run

Score = Callable[[Run, int], float | None]
"""A run's score, given the steps over which averages are taken."""


def final_value(run: Run, _budget: int) -> float | None:
    return run.series.final


def average_value(run: Run, budget: int) -> float | None:
    return run.series.average(budget)


class Standing(NamedTuple):
    """A run that failed or is unfinished counts with what it has logged."""

    group: Group
    scores: list[float]
    """One for each of the group's scored runs."""
    score: float | None
    deviation: float | None
    average_return: float | None
    best: Run | None
    """Among those that finished."""


def budget_of(groups: Iterable[Group]) -> int:
    """The steps over which averages are taken: as many as every config was given."""
    return min((group.settings["steps"] for group in groups if group.scored), default=1)


def standings(groups: Sequence[Group], sign: int, score: Score = final_value) -> list[Standing]:
    """Best first, and at a tie the one that learnt sooner. Those that lack a seed come last."""
    budget = budget_of(groups)

    def merit(each: Standing) -> tuple[float, ...]:
        complete = each.group.is_complete, each.best is not None, each.score is not None
        return *complete, sign * (each.score or 0), each.average_return or 0

    return sorted((_standing(g, sign, score, budget) for g in groups), key=merit, reverse=True)


def _standing(group: Group, sign: int, score: Score, budget: int) -> Standing:
    runs = group.scored
    scores = [score(run, budget) or 0.0 for run in runs]
    averages = [run.training.average(budget) for run in runs]
    finished = [index for index, run in enumerate(runs) if run.status == "finished"]
    best = max(finished, key=lambda i: (sign * scores[i], averages[i] or 0), default=None)
    return Standing(
        group,
        scores,
        _middle(scores),
        statistics.stdev(scores) if len(scores) > 1 else None,
        _middle([average for average in averages if average is not None]),
        None if best is None else runs[best],
    )


def _middle(values: list[float]) -> float | None:
    return float(interquartile_mean(values)) if values else None
