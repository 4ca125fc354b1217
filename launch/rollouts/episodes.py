"""Adding scores up into episodes."""

from typing import NamedTuple

import numpy as np

from .records import Scores


class Tally(NamedTuple):
    """What an iteration adds to a run."""

    steps: int
    updates: int
    episodes: int
    returns: np.ndarray
    """Of the episodes that finished, or of the latest of them, in order."""


def tally(running: np.ndarray, scores: Scores | Tally) -> tuple[np.ndarray, Tally]:
    """The new running returns, and the tally of one update's scores if they are not one already."""
    if isinstance(scores, Tally):
        return running, scores
    running, returns = finish_episodes(running, scores)
    return running, Tally(int(scores.valid.sum()), 1, len(returns), returns)


def finish_episodes(running: np.ndarray, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Carry [env] running returns through a rollout.

    Returns the new running returns, and those of the episodes that finished, in order of time
    and then of environment.
    """
    running = running.astype(np.float64)
    score = scores.score.astype(np.float64)
    returns, start = [np.empty(0)], 0
    for time in np.flatnonzero(scores.finished.any(axis=1)):
        running += score[start : time + 1].sum(axis=0)
        returns.append(running[scores.finished[time]])
        running[scores.finished[time]], start = 0, time + 1
    running += score[start:].sum(axis=0)
    return running, np.concatenate(returns)
