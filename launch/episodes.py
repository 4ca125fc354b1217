"""Adding scores up into episodes."""

import numpy as np

from .rollout import Scores


def finish_episodes(running: np.ndarray, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Carry [env] running returns through a rollout.

    Returns the new running returns, and those of the episodes that finished, in order of time
    and then of environment.
    """
    running = running.astype(np.float64)
    score = np.where(scores.valid, scores.score, 0).astype(np.float64)
    returns, start = [np.empty(0)], 0
    for time in np.flatnonzero(scores.finished.any(axis=1)):
        running += score[start : time + 1].sum(axis=0)
        returns.append(running[scores.finished[time]])
        running[scores.finished[time]], start = 0, time + 1
    running += score[start:].sum(axis=0)
    return running, np.concatenate(returns)
