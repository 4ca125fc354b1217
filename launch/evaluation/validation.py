"""The evaluations that a run makes as it trains."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...agents import AgentState
from ..cluster.group import Group
from ..seeds import Stream, env_seeds
from ..stopping import Stopped
from .evaluator import EvaluationRules, Evaluator


class Validation(NamedTuple):
    """How a run is scored as it trains."""

    episodes: int = 0
    """In each evaluation. With none, nothing is prepared for any."""
    rules: EvaluationRules = EvaluationRules()

    def mean_returns(
        self,
        evaluator: Evaluator,
        state: AgentState,
        seeds: Sequence[int],
        updates: Sequence[int],
        group: Group,
    ) -> list[float]:
        """For each run, on episodes that follow from its seed and its count of updates.

        Rank 0 plays them, and every rank gets the result, or `Stopped`.
        """
        episodes = [
            env_seeds(seed, Stream.VALIDATION, count, self.episodes)
            for seed, count in zip(seeds, updates, strict=True)
        ]
        played, means = False, np.zeros(len(seeds))
        if group.rank == 0:
            with contextlib.suppress(Stopped):
                played, means = True, evaluator.returns(state, episodes).mean(axis=1)
        played, *means = group.gather(np.append(played, means))[0].tolist()
        if not played:
            raise Stopped
        return means
