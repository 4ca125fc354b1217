"""What is reported of one environment's configs, as numbers."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .estimates import estimate, interquartile_mean
from .options import Options
from .runs import Group, Run, differing, of_agent, show

CURVES = 10
"""The number of configs, the best, whose curves are given."""
_GRID, _LEVELS, _BINS, _GAIN = 120, 8, 4, 0.9


def measure(groups: Sequence[Group], options: Options) -> dict[str, Any]:
    """Configs come best first. Those with no return at all are only counted."""
    if not (scored := [group for group in groups if group.scored]):
        return {"configs": [_counts(group) for group in groups]}
    budget = min(group.settings["steps"] for group in scored)
    sign, threshold = options.sign, options.threshold
    scored.sort(key=lambda group: [sign * each for each in _merit(group, budget)], reverse=True)
    runs = [run for group in scored for run in group.scored]
    if isinstance(threshold, str):
        first = float(np.median([run.returns[0] for run in runs]))
        threshold = float(f"{first + _GAIN * (_merit(scored[0], budget)[0] - first):.3g}")
    configs = [_counts(group) | _scores(group.scored, threshold, budget, sign) for group in scored]
    for config, group in zip(configs[:CURVES], scored, strict=False):
        axes = ("steps", "seconds")
        config["curves"] = {axis: _curve(group.scored, axis, options.smooth) for axis in axes}
    return {
        "threshold": threshold,
        "threshold_given": not isinstance(options.threshold, str),
        "budget": budget,
        "configs": configs + [_counts(group) for group in groups if not group.scored],
        "differing": differing(groups),
        "sensitivity": _sensitivities(scored, budget),
    }


def time_to(run: Run, threshold: float, axis: str, sign: int) -> float:
    """When the return was first at the threshold, in `steps` or `seconds`; infinite if never."""
    reached = np.flatnonzero(sign * run.returns.astype(np.float32) >= sign * np.float32(threshold))
    return float(getattr(run, axis)[reached[0]]) if len(reached) else math.inf


def average_return(run: Run, budget: float) -> float:
    """The area under the curve up to `budget` steps, over that. The curve is level at its ends."""
    steps = np.concatenate([[0], run.steps[run.steps < budget], [budget]])
    return float(np.trapezoid(np.interp(steps, run.steps, run.returns), steps) / budget)


def largest_fall(run: Run, sign: int) -> float:
    """From the best value so far to any later one."""
    return float((np.maximum.accumulate(sign * run.returns) - sign * run.returns).max())


def smoothed(at: np.ndarray, values: np.ndarray, span: float) -> np.ndarray:
    """The mean of the values within `span / 2` of each point.

    Towards the ends the window narrows, and stays centred, so that a trend is not bent.
    """
    reach = np.minimum(span / 2, np.minimum(at - at[0], at[-1] - at))
    first, last = np.searchsorted(at, at - reach), np.searchsorted(at, at + reach, "right")
    sums = np.concatenate([[0], values.cumsum()])
    return (sums[last] - sums[first]) / (last - first)


def _merit(group: Group, budget: int) -> list[float]:
    """The final return and, to break a tie, the average."""
    scores = [(run.returns[-1], average_return(run, budget)) for run in group.scored]
    return interquartile_mean(scores).tolist()


def _counts(group: Group) -> dict[str, Any]:
    statuses = collections.Counter(run.status for run in group.runs)
    seeds = {run.settings["seed"] for run in group.runs}
    return {
        "label": group.label,
        "settings": group.settings,
        "folders": [str(run.path) for run in group.runs],
        "failed": statuses["failed"],
        "unfinished": statuses["unfinished"],
        "unscored": len(group.runs) - len(group.scored),
        "repeated": len(group.runs) - len(seeds),
    }


def _scores(runs: list[Run], threshold: float, budget: int, sign: int) -> dict[str, Any]:
    finals = [float(run.returns[-1]) for run in runs]
    times = {
        axis: [time_to(run, threshold, axis, sign) for run in runs] for axis in ("steps", "seconds")
    }
    medians = {axis: float(np.median(values)) for axis, values in times.items()}
    return {
        "finals": finals,
        "final": estimate(finals)._asdict(),
        "reached": sum(map(math.isfinite, times["steps"])),
        **{f"{axis}_to": value if value < math.inf else None for axis, value in medians.items()},
        "average": estimate([average_return(run, budget) for run in runs])._asdict(),
        "largest_fall": float(interquartile_mean([largest_fall(run, sign) for run in runs])),
        "seed_spread": float(np.ptp(np.percentile(finals, [25, 75]))) if len(runs) > 1 else None,
    }


def _curve(runs: list[Run], axis: str, smooth: float) -> dict[str, Any]:
    """From where every run has a return. One that ends early keeps its last."""
    times = [getattr(run, axis) for run in runs]
    grid = np.unique(np.linspace(max(t[0] for t in times), max(t[-1] for t in times), _GRID))
    returns = [
        np.interp(grid, at, smoothed(at, run.returns, smooth * grid[-1]) if smooth else run.returns)
        for at, run in zip(times, runs, strict=True)
    ]
    return {"at": grid.tolist(), **estimate(returns)._asdict()}


def _sensitivities(groups: Sequence[Group], budget: int) -> list[dict[str, Any]]:
    """Within each agent, as another agent changes many settings at once. The largest first."""
    agents, found = dict.fromkeys(group.settings["agent.name"] for group in groups), []
    for agent in agents:
        own = of_agent(groups, agent)
        runs = [run for group in own for run in group.scored]
        finals = [float(run.returns[-1]) for run in runs]
        scores = {"final": finals, "average": [average_return(run, budget) for run in runs]}
        for key in differing(own):
            values = [group.settings.get(key) for group in own for _ in group.scored]
            title = f"{agent}: {key}" if len(agents) > 1 else key
            found.append({"title": title} | _sensitivity(key, values, scores))
    return sorted(found, key=lambda each: -sum(each["effect"].values()))


def _sensitivity(key: str, values: list[Any], scores: dict[str, list[float]]) -> dict[str, Any]:
    """Each score at each value of a setting, over all else. Many values make a few bins."""
    numeric = all(type(value) in (int, float) for value in values)
    values = values if numeric else [show(value) for value in values]
    distinct = sorted(set(values))
    count = _BINS if numeric and len(distinct) > _LEVELS else len(distinct)
    levels = [
        {"at": part[len(part) // 2], "from": part[0], "to": part[-1]}
        | {
            name: estimate(np.array(each)[np.isin(values, part)])._asdict()
            for name, each in scores.items()
        }
        for part in (part.tolist() for part in np.array_split(distinct, count))
    ]
    effect = {name: float(np.ptp([level[name]["value"] for level in levels])) for name in scores}
    return {"setting": key, "values": values, "scores": scores, "levels": levels, "effect": effect}
