"""Comparing configs over several tasks, after Agarwal et al. 2021 (arXiv:2108.13264).

A config's scores are a list with an array of its seeds' final scores for each task. Intervals come
from a stratified bootstrap, which resamples the seeds within each task.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...envs import InputError
from .estimates import RESAMPLES, Estimate
from .measures import CURVES
from .options import Options
from .runs import Group

Scores = Sequence[np.ndarray]
"""For each task, [..., seed]."""
_MOST_COMPARED = 5


def across_tasks(groups: Mapping[str, list[Group]], options: Options) -> dict[str, Any] | None:
    """For the configs that have a score on every task, best first. None with only one task."""
    for task in options.normalize.keys() - groups.keys():
        raise InputError.unknown(
            "task in --normalize", task, groups, f"The runs are of {', '.join(groups)}."
        )
    tasks = {name: {g.label: g.scored for g in own if g.scored} for name, own in groups.items()}
    if len(tasks := {name: configs for name, configs in tasks.items() if configs}) < 2:
        return None
    ranges = {
        name: options.normalize.get(name) or _range(groups[name], options.sign) for name in tasks
    }
    labels = dict.fromkeys(label for configs in tasks.values() for label in configs)
    scores = {
        label: [
            _scaled([run.returns[-1] for run in tasks[name][label]], *ranges[name])
            for name in tasks
        ]
        for label in labels
        if all(label in configs for configs in tasks.values())
    }
    order = sorted(scores, key=lambda label: -pooled_interquartile_mean(scores[label]))[:CURVES]
    return {
        "ranges": {name: list(ends) for name, ends in ranges.items()},
        "left_out": [label for label in labels if label not in scores],
        "configs": [
            {"label": label, "normalized": _estimate(pooled_interquartile_mean, scores[label])}
            for label in order
        ],
        "improvements": [
            {
                "of": one,
                "over": other,
                "probability": _estimate(probability_of_improvement, scores[one], scores[other]),
            }
            for one, other in itertools.combinations(order[:_MOST_COMPARED], 2)
        ],
    }


def pooled_interquartile_mean(scores: Scores) -> np.ndarray:
    """Of all tasks' runs together. Each task weighs the same, whatever its number of seeds."""
    pooled = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(s.shape[-1], 1 / s.shape[-1] / len(scores)) for s in scores])
    order, cut = np.argsort(pooled, axis=-1), len(weights) // 4 / len(weights)
    # In order of score, the runs cover 0 to 1 by their weights. Only the middle of that counts.
    ends = weights[order].cumsum(axis=-1)
    starts = ends - weights[order]
    weight_in_middle = ends.clip(cut, 1 - cut) - starts.clip(cut, 1 - cut)
    return (np.take_along_axis(pooled, order, -1) * weight_in_middle).sum(axis=-1) / (1 - 2 * cut)


def probability_of_improvement(scores: Scores, others: Scores) -> np.ndarray:
    """That a run beats one of the others on a task chosen at random. A tie counts as half."""
    pairs = zip(scores, others, strict=True)
    signs = [
        np.sign(own[..., :, None] - other[..., None, :]).mean(axis=(-2, -1)) for own, other in pairs
    ]
    return (1 + np.mean(signs, axis=0)) / 2


def _estimate(statistic: Any, *configs: Scores) -> dict[str, Any]:
    """There is no interval if any task has only one seed, whose spread is unknown."""
    value, rng = float(statistic(*configs)), np.random.default_rng(0)
    if any(len(task) < 2 for scores in configs for task in scores):
        return Estimate(value)._asdict()
    drawn = [[rng.choice(task, (RESAMPLES, len(task))) for task in scores] for scores in configs]
    return Estimate(value, *np.percentile(statistic(*drawn), [2.5, 97.5]).tolist())._asdict()


def _range(groups: list[Group], sign: int) -> tuple[float, float]:
    """From the worst value that was logged, which stands for no learning, to the best final one."""
    runs = [run for group in groups for run in group.scored]
    worst = min((sign * run.returns).min() for run in runs)
    best = max(sign * run.returns[-1] for run in runs)
    return float(sign * worst), float(sign * (best if best > worst else worst + 1))


def _scaled(scores: list[float], low: float, high: float) -> np.ndarray:
    return (np.array(scores) - low) / (high - low)
