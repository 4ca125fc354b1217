"""Each 95% interval must hold the population's value in at least 90% of simulated studies."""

import functools
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from shoal.experiments.ranking.estimates import Sample, estimate, pooled_estimate
from shoal.experiments.ranking.runs import Group, Run
from shoal.experiments.ranking.standings import standings
from shoal.experiments.reporting.across_tasks import improvement
from shoal.experiments.reporting.measures import measure
from shoal.experiments.reporting.options import Options
from shoal.experiments.runs.series import Series

SEEDS = (2, 3, 4, 5, 10, 20)
SHAPES = {
    "normal": stats.norm(),
    "uniform": stats.uniform(-(3**0.5), 12**0.5),
    "skewed": stats.gamma(4, -2, 0.5),
}
TASKS = {  # The mean and the deviation on each.
    "one": [(0, 1)],
    "alike": [(0, 1), (0, 1)],
    "apart": [(0, 1), (20, 0.2)],
    "many": [(task / 2, 1 + task % 3) for task in range(8)],
}


@functools.cache
def quantiles(shape):
    return SHAPES[shape].ppf((np.arange(2000) + 0.5) / 2000)


def draws(shape, rng, size, tasks, shared):
    """[task, *size]. With `shared`, a seed is as lucky on one task as on another."""
    luck = SHAPES[shape].rvs((1 if shared else len(tasks), *size), random_state=rng)
    return [mean + deviation * luck[i % len(luck)] for i, (mean, deviation) in enumerate(tasks)]


def coverage(low, high, truth):
    return np.mean((np.array(low, float) <= truth) & (truth <= np.array(high, float)))


def coverage_of_means(shape, seeds, tasks, shared, studies=4000):
    scores = draws(shape, np.random.default_rng(seeds), (seeds, studies), tasks, shared)
    truth = stats.trim_mean(np.ravel([m + d * quantiles(shape) for m, d in tasks]), 0.25)
    return coverage(*pooled_estimate([Sample(each, range(seeds)) for each in scores])[1:], truth)


def coverage_of_chances(shape, seeds, lead, deviation, tasks, shared, studies=200):
    rng, size = np.random.default_rng(seeds), (studies, seeds)
    own = draws(shape, rng, size, [(lead, deviation)] * tasks, shared)
    other = draws(shape, rng, size, [(0, 1)] * tasks, shared)
    truth = SHAPES[shape].cdf(lead + deviation * quantiles(shape)).mean()
    environments = ["suite"] * tasks if shared else [*map(str, range(tasks))]
    found = [
        improvement(
            *([Sample(task[study], range(seeds)) for task in each] for each in (own, other)),
            environments,
        )
        for study in range(studies)
    ]
    return coverage([each.low for each in found], [each.high for each in found], truth)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("tasks", TASKS)
def test_an_interquartile_means_interval_covers(shape, tasks):
    for seeds in SEEDS:
        for shared in (False, True):
            assert coverage_of_means(shape, seeds, TASKS[tasks], shared) >= 0.9, (seeds, shared)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_probability_of_improvements_interval_covers(shape):
    for seeds in SEEDS:
        for case in [(0, 1, 2, False), (1, 0.01, 3, False), (2, 1, 2, False), (0, 1, 4, True)]:
            assert coverage_of_chances(shape, seeds, *case) >= 0.9, (seeds, case)


def test_the_intervals_are_scipys():
    scores = np.random.default_rng(0).normal(size=20)
    for few in (scores[:2], scores[:3]):
        np.testing.assert_allclose(
            estimate(few)[1:], stats.ttest_1samp(few, 0).confidence_interval()
        )
    for sample, error in [
        (scores, stats.sem(scores) / 0.5**0.5),
        (lumps := np.tanh(50 * scores), stats.sem(stats.mstats.winsorize(lumps, (0.2, 0.2))) / 0.5),
    ]:
        expected = stats.t.interval(0.95, 19, stats.trim_mean(sample, 0.25), error)
        np.testing.assert_allclose(estimate(sample)[1:], expected)


def test_no_interval_has_zero_width():
    assert estimate([3.0]) == estimate([3.0] * 5) == (3, None, None)
    assert estimate([0.1] * 3).low is None and estimate([1, 2], seeds=[7, 7]).low is None
    assert estimate([0, 500, 500, 500, 500]).low < 250  # Though the middle ones tie.
    assert estimate([[1, 5], [3, 5]]).high == [pytest.approx(2 + stats.t.isf(0.025, 1)), None]
    won, lost = [Sample(np.ones(2), range(2))] * 2, [Sample(np.zeros(2), range(2))] * 2
    chance = improvement(won, lost, ["a", "b"])
    assert chance.low < 0.5 and chance.value == chance.high == 1


def test_each_interval_of_a_task_is_that_of_its_seeds():
    """Also a setting's level, whose six runs have the luck of only two seeds."""

    def group(rate, clip):
        settings = {"agent.name": "ppo", "steps": 2, "agent.rate": rate, "agent.clip": clip}
        level = [Series(*np.array([[1, 2], [1, 2], [score] * 2], float)) for score in (1, 3)]
        runs = [
            Run(Path(), settings | {"seed": seed}, series, series, {"status": "finished"})
            for seed, series in enumerate(level)
        ]
        return Group("", settings, runs)

    groups = [group(rate, 0) for rate in range(3)] + [group(0, 1)]
    measured = measure(standings(groups, 1), Options.parse({}))
    config, expected = measured["configs"][0], stats.ttest_1samp([1, 3], 0).confidence_interval()
    for each in (config["final"], config["average"], *config["curves"].values()):
        np.testing.assert_allclose(each["low"], expected.low)
        np.testing.assert_allclose(each["high"], expected.high)
    levels = [level for setting in measured["sensitivity"] for level in setting["levels"]]
    assert all(
        level[n]["low"] <= expected.low + 1e-9 for level in levels for n in ("final", "average")
    )
