"""Adding up the first episode of each environment in an evaluation."""

from typing import Any, NamedTuple

import numpy as np

from ..rollouts.records import Scores

STRETCH = 50
"""The steps that are played between looks at which episodes have ended."""


class Tally(NamedTuple):
    """Taking whichever episodes end first would favour short ones, so each environment plays one.

    The arrays may be NumPy's or JAX's.
    """

    returns: Any
    playing: Any
    """[env]: the first episode has not ended yet."""
    steps: Any

    def adding(self, scores: Scores, max_steps: int) -> "Tally":
        ended_before = scores.finished.cumsum(axis=0) > scores.finished
        in_time = (self.steps + np.arange(STRETCH, dtype=np.int32) < max_steps)[:, None]
        counted = self.playing[None] & in_time & ~ended_before
        return Tally(
            self.returns + scores.score.sum(axis=0, where=counted),
            self.playing & ~(scores.finished & counted).any(axis=0),
            self.steps + STRETCH,
        )
