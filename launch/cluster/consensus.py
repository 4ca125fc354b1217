"""What ranks tell one another after each update, so that all count, save and stop alike."""

import math
from typing import Any

import numpy as np

from ...envs import RunError
from ..rollouts.episodes import Tally, tally
from ..rollouts.records import Scores, Stop
from .group import Group

# A rank sends this many times its share of a window's episodes, so the message does not grow.
_SURPLUS = 4


class Consensus:
    """`window` is the number of latest episodes whose returns are wanted."""

    def __init__(self, group: Group, stop: Stop, window: int) -> None:
        self._group, self._stop, self._window = group, stop, window
        self._slots = min(window, math.ceil(_SURPLUS * window / group.size))
        self._stop_agreed = self.save_agreed = False
        self.waited = 0.0
        """By how much the last rollout of the slowest rank outlasted this one's."""

    def stop(self) -> bool:
        """Whether to abandon work. In a group, a request takes effect at the next `pool`."""
        return self._stop() if self._group.size == 1 else self._stop_agreed

    def pool(
        self, running: np.ndarray, scores: Scores | Tally, save: bool, rollout_seconds: float = 0
    ) -> tuple[np.ndarray, Tally]:
        """This rank's running returns, and all ranks' tally. Rank 0's `save` counts for all."""
        running, own = tally(running, scores)
        self.save_agreed = save
        if self._group.size == 1 or isinstance(scores, Tally):
            return running, own
        episodes = np.stack([np.nonzero(scores.finished)[0], own.returns], axis=1)[-self._slots :]
        episodes = np.pad(episodes, [(0, self._slots - len(episodes)), (0, 0)], constant_values=-1)
        head = [self._stop(), save, own.steps, own.episodes, rollout_seconds]
        rows = self._group.gather(np.concatenate([head, episodes.ravel()]))
        stops, saves, steps, counts, seconds = rows[:, : len(head)].T
        self.waited = float(seconds.max() - rollout_seconds)
        self._stop_agreed, self.save_agreed = bool(stops.any()), bool(saves[0])
        times, returns = rows[:, len(head) :].reshape(-1, 2).T
        order = np.argsort(times, kind="stable")[(times < 0).sum() :]  # By time, then environment.
        return running, Tally(int(steps.sum()), own.updates, int(counts.sum()), returns[order])

    def traffic(self, diagnostics: dict[str, Any]) -> dict[str, Any]:
        """An update's diagnostics, with `pool`'s own round trip among those counted."""
        if self._group.size == 1:
            return diagnostics
        return diagnostics | {
            "all_reduces": diagnostics["all_reduces"] + 1,
            "all_reduce_bytes": diagnostics["all_reduce_bytes"] + 8 * (5 + 2 * self._slots),
        }


def require_same_replicas(group: Group, digest: str, update: int) -> None:
    """Compare the hexadecimal hashes of the ranks' parameters."""
    hashes = group.gather(np.array([int(digest[:13], 16)], np.float64))[:, 0]
    if (hashes != hashes[0]).any():
        raise RunError(
            f"by update {update:,}, rank {np.argmax(hashes != hashes[0])}'s parameters differ from "
            "rank 0's. Use one kind of processor for all ranks, and all-reduce whatever an "
            "agent's update takes from its own shard"
        )
