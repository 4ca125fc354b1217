"""Comparing configs over several tasks, after Agarwal et al. 2021 (arXiv:2108.13264)."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...envs import InputError
from ..ranking.estimates import (
    Estimate,
    Sample,
    pooled_estimate,
    proportion_estimate,
)
from ..ranking.overall import Ends, overall, ranges_of
from ..ranking.standings import Standing
from .measures import CURVES

_MOST_COMPARED = 5


def across_tasks(
    tasks: Mapping[str, list[Standing]], sign: int, normalize: Mapping[str, Ends]
) -> dict[str, Any] | None:
    """For the configs that have a score on every task, best first. None with only one task."""
    for task in normalize.keys() - tasks.keys():
        raise InputError.unknown(
            "task in --normalize", task, tasks, f"The runs are of {'; '.join(tasks)}."
        )
    ranges = {name: normalize.get(name, ends) for name, ends in ranges_of(tasks, sign).items()}
    if len(ranges) < 2:
        return None
    configs = overall(tasks, ranges)
    best = [config for config in configs if config.is_everywhere][:CURVES]
    environments = [tasks[name][0].group.settings["env.name"] for name in ranges]
    return {
        "ranges": {name: list(ends) for name, ends in ranges.items()},
        "left_out": [config.label for config in configs if not config.is_everywhere],
        "configs": [
            {"label": config.label, "normalized": pooled_estimate(config.samples)._asdict()}
            for config in best
        ],
        "improvements": [
            {
                "of": one.label,
                "over": other.label,
                "probability": improvement(one.samples, other.samples, environments)._asdict(),
            }
            for one, other in itertools.combinations(best[:_MOST_COMPARED], 2)
        ],
    }


def improvement(
    samples: Sequence[Sample], others: Sequence[Sample], environments: Sequence[str]
) -> Estimate:
    """The chance that a run beats one of the others on a task chosen at random. A tie is half.

    On one task, its variance is at most that of a proportion with as many trials as the fewer
    seeds (Birnbaum and Klose 1957). Tasks of one environment may share each seed's luck, so their
    errors add up, where those of different environments add in quadrature.
    """
    pairs = list(zip(samples, others, strict=True))
    signs = [np.sign(own.scores[:, None] - other.scores).mean() for own, other in pairs]
    chance = float(1 + np.mean(signs)) / 2
    seeds = [min(len(set(sample.seeds)) for sample in pair) for pair in pairs]
    if min(seeds) < 2:
        return Estimate(chance)
    errors: dict[str, float] = collections.defaultdict(float)
    for environment, count in zip(environments, seeds, strict=True):
        errors[environment] += count**-0.5 / len(pairs)
    return proportion_estimate(chance, 1 / sum(error**2 for error in errors.values()))
