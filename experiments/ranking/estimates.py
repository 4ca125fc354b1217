"""The interquartile mean over seeds (Agarwal et al. 2021, arXiv:2108.13264), and 95% intervals."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads a submodule only when that is used.
from numpy.typing import ArrayLike

_QUANTILE = 0.975
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A value, and its 95% interval if the seeds show a spread from which to make one."""

    value: Any
    low: Any = None
    high: Any = None


class Sample(NamedTuple):
    """The runs of one config on one task."""

    scores: np.ndarray
    """[run, ...]."""
    seeds: Sequence[Hashable]


def interquartile_mean(*samples: ArrayLike) -> np.ndarray:
    """The mean without the best and the worst quarter, rounded down. Each is [run, ...].

    Several samples are pooled, and each weighs the same, whatever its number of runs.
    """
    ordered, kept = _middle([np.asarray(scores, np.float64) for scores in samples])
    return (ordered * kept).sum(axis=0) / kept.sum(axis=0)


def estimate(scores: ArrayLike, seeds: Sequence[Hashable] | None = None) -> Estimate:
    """Of one sample, [run, ...]. Without `seeds`, each run has its own."""
    scores = np.asarray(scores, np.float64)
    return pooled_estimate([Sample(scores, range(len(scores)) if seeds is None else seeds)])


def pooled_estimate(samples: Sequence[Sample]) -> Estimate:
    """The interquartile mean, in a Student's t interval with the larger of two standard errors.

    One is Tukey and McLaughlin's for a trimmed mean, made from the winsorised scores. It shrinks to
    nothing when the middle seeds agree, however far off the others are. So the other is made from
    all the scores, as for a mean of only as many runs as are kept.
    """
    scores = [sample.scores for sample in samples]
    value = interquartile_mean(*scores)
    if (seeds := min(len(set(sample.seeds)) for sample in samples)) < 2:
        return Estimate(value.tolist())
    ordered, kept = _middle(scores)
    # At the nearest runs that are trimmed: those that are kept understate a skewed tail.
    ranks = (kept > 0).argmax(axis=0) - 1, len(kept) - (kept[::-1] > 0).argmax(axis=0)
    limits = np.take_along_axis(ordered, np.clip(ranks, 0, len(kept) - 1), 0)
    winsorised = [Sample(each.scores.clip(*limits), each.seeds) for each in samples]
    share = 1 - 2 * (len(ordered) // 4) / len(ordered)
    error = np.maximum(_standard_error(winsorised) / share, _standard_error(samples) / share**0.5)
    reach = scipy.special.stdtrit(seeds - 1, _QUANTILE) * error
    # Seeds that all tie say nothing of how far off the next could be.
    is_tied = reach <= _ROUNDING * np.abs(ordered).max(axis=0)
    ends: Any = np.array([value - reach, value + reach], object)
    ends[..., is_tied] = None
    return Estimate(value.tolist(), *ends.tolist())


def proportion_estimate(share: float, trials: float) -> Estimate:
    """Agresti and Coull's interval, which has a width even if every trial went the same way."""
    z = float(scipy.special.ndtri(_QUANTILE))
    centre = (share * trials + z**2 / 2) / (trials + z**2)
    reach = z * math.sqrt(centre * (1 - centre) / (trials + z**2))
    return Estimate(share, max(centre - reach, 0.0), min(centre + reach, 1.0))


def _middle(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All the scores in order, and how much each counts once both ends are trimmed."""
    pooled, whole = np.concatenate(samples), math.lcm(*map(len, samples))
    # Whole numbers, so that rounding neither keeps a sliver of a trimmed run nor breaks a tie.
    weights = np.concatenate([np.full(len(s), len(pooled) * whole // len(s)) for s in samples])
    order, cut = np.argsort(pooled, axis=0), len(pooled) // 4 * whole * len(samples)
    ends, middle = weights[order].cumsum(axis=0), (cut, weights.sum() - cut)
    kept = ends.clip(*middle) - (ends - weights[order]).clip(*middle)
    return np.take_along_axis(pooled, order, 0), kept / weights.max()


def _standard_error(samples: Sequence[Sample]) -> np.ndarray:
    """Of the mean of the samples' means. Runs with one seed share their luck, so they add up."""
    by_seed: dict[Hashable, Any] = {}
    for scores, seeds in samples:
        distinct = len(set(seeds))
        scale = math.sqrt(distinct / (distinct - 1)) / len(scores) / len(samples)
        for seed, residual in zip(seeds, scores - scores.mean(axis=0), strict=True):
            by_seed[seed] = by_seed.get(seed, 0) + scale * residual
    return np.linalg.norm([*by_seed.values()], axis=0)
