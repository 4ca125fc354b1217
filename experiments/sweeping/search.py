"""Having Optuna choose a sweep's next points."""

import itertools
import logging
from typing import Any

from ...envs import InputError
from ..runs.metrics import Row
from .axes import Point, Range, unseen
from .plan import Plan

_TRIES = 50


def require_optuna() -> Any:
    try:
        import optuna
    except ModuleNotFoundError as error:
        raise InputError(
            "--search=optuna needs optuna. Install Shoal with its [search] extra."
        ) from error
    return optuna


def suggest(plan: Plan, ranking: list[Row], count: int) -> list[Point]:
    """The study is made anew from the folder's scores, so it needs no storage and resumes alike.

    There are fewer than `count` if it finds no more that are new.
    """
    optuna = require_optuna()
    kinds, axes = optuna.distributions, plan.axes
    space = {
        key: (kinds.IntDistribution if axis.whole else kinds.FloatDistribution)(
            axis.low, axis.high, axis.log
        )
        if isinstance(axis, Range)
        else kinds.CategoricalDistribution(range(len(axis)))  # By index, as values may be lists.
        for key, axis in axes.items()
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        seed = (plan.seeds[0] + len(ranking)) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=8, constant_liar=True, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        # A config that failed counts as the worst, or the search would keep going back to it.
        sign = -1 if plan.options["lower_is_better"] else 1
        scores = [sign * row["score"] for row in ranking if row["score"] is not None]
        worst = min(scores, default=0) - 1
        for row in sorted(ranking, key=lambda row: row["config"]):
            chosen = {
                k: row[k] if isinstance(a, Range) else a.index(row[k]) for k, a in axes.items()
            }
            score = worst if row["failed"] or row["score"] is None else sign * row["score"]
            study.add_trial(optuna.create_trial(params=chosen, distributions=space, value=score))
        asked = (_point(plan, study.ask(space).params) for _ in range(_TRIES * count))
        tried = ({key: row[key] for key in axes} for row in ranking)
        return list(itertools.islice(unseen(asked, tried), count))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _point(plan: Plan, chosen: dict[str, Any]) -> Point:
    return {
        key: axis.tidy(chosen[key]) if isinstance(axis, Range) else axis[chosen[key]]
        for key, axis in plan.axes.items()
    }
