"""Statistics over seeds, after Agarwal et al. 2021 (arXiv:2108.13264). Seeds are the first axis."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000


class Estimate(NamedTuple):
    """An interquartile mean, and its 95% interval. One seed has none."""

    value: Any
    low: Any = None
    high: Any = None


def interquartile_mean(scores: ArrayLike) -> np.ndarray:
    """The mean of what is left without the best and the worst quarter, rounded down."""
    ordered = np.sort(scores, axis=0)
    quarter = len(ordered) // 4
    return ordered[quarter : len(ordered) - quarter].mean(axis=0)


def estimate(scores: ArrayLike) -> Estimate:
    """By the percentile bootstrap over whole seeds. The same scores give the same interval."""
    scores = np.asarray(scores, np.float64)
    value = interquartile_mean(scores).tolist()
    if len(scores) < 2:
        return Estimate(value)
    draws = np.random.default_rng(0).integers(len(scores), size=(len(scores), RESAMPLES))
    columns = scores.reshape(len(scores), -1).T
    ends = np.array([np.percentile(interquartile_mean(c[draws]), [2.5, 97.5]) for c in columns])
    return Estimate(value, *ends.T.reshape(2, *scores.shape[1:]).tolist())
