"""What workers tell the parent. A worker's loop only appends to a queue; a thread does the rest."""

import collections
import statistics
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..machine.cores import seconds_queued
from ..profiling.stopwatch import Profile, Stopwatch, carve
from ..rollouts.cohorts import Measures, episode_infos
from ..rollouts.episodes import LENGTH, RETURN, SQUARE, finish_episodes
from ..rollouts.records import Scores

PERIOD_SECONDS = 0.2
Report = dict[str, Any]


@dataclass(frozen=True)
class RolloutLog:
    """One rollout and what was learnt from it."""

    scores: Scores
    seconds: dict[str, float]
    """The times of its parts, by their logged names."""
    ages: list[int] = field(default_factory=list)
    """The ages, in updates, of the gradients that were applied."""
    dropped: list[int] = field(default_factory=list)
    """The ages of the gradients that were dropped as too old."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    profile: Profile = field(default_factory=dict)


class Reporter:
    """A worker's thread that summarises its rollouts for the parent, every `PERIOD_SECONDS`."""

    def __init__(self, worker: int, num_envs: int, send: Callable[[Report], None]) -> None:
        self._first_env = worker * num_envs
        self._queue: collections.deque[RolloutLog] = collections.deque()
        self._running, self._send, self._closed = np.zeros(num_envs), send, threading.Event()
        self._lengths = np.zeros(num_envs)
        self._worker = threading.get_native_id()
        self._queued = seconds_queued(self._worker)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def add(self, log: RolloutLog) -> None:
        self._queue.append(log)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _serve(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(PERIOD_SECONDS)
            if logs := [self._queue.popleft() for _ in range(len(self._queue))]:
                self._send(self._report(logs))

    def _report(self, logs: list[RolloutLog]) -> Report:
        columns = zip(*(log.scores[:3] for log in logs), strict=True)  # `info` has no fixed keys.
        scores = Scores(*map(np.concatenate, columns))
        self._running, returns = finish_episodes(self._running, scores)
        self._lengths, lengths = finish_episodes(self._lengths, scores._replace(score=scores.valid))
        infos = [each for log in logs for each in episode_infos(log.scores, self._first_env)]
        episodes = zip(infos, returns.tolist(), lengths.tolist(), strict=True)
        # Reading an agent's diagnostics costs time, so they are those of the last rollout alone.
        diagnostics = jax.tree.map(float, jax.device_get(logs[-1].diagnostics))
        return {
            "episodes": [
                (env, {RETURN: score, SQUARE: score**2, LENGTH: length} | info)
                for (env, info), score, length in episodes
            ],
            "ages": [age for log in logs for age in log.ages],
            "dropped": [age for log in logs for age in log.dropped],
            "diagnostics": diagnostics | _means([log.seconds for log in logs]),
            "profile": self._profile(logs),
        }

    def _profile(self, logs: list[RolloutLog]) -> Profile:
        """The phases' times. Time spent queued for a core is taken out of them, as waiting."""
        watch, before, self._queued = Stopwatch(), self._queued, seconds_queued(self._worker)
        for log in logs:
            watch.add(log.profile)
        profile = watch.finish()
        return carve(profile, "waiting", self._queued - before, out_of=profile)


def combine(reports: list[Report]) -> tuple[list[tuple[int, Measures]], dict[str, float]]:
    """The episodes of several reports, and their diagnostics with the times of a rollout."""
    episodes, applied, dropped = (
        [value for report in reports for value in report[name]]
        for name in ("episodes", "ages", "dropped")
    )
    diagnostics = _means([report["diagnostics"] for report in reports])
    if ages := applied + dropped:
        diagnostics |= {
            "gradient_age": statistics.fmean(ages),
            "max_gradient_age": max(ages),
            "dropped_fraction": len(dropped) / len(ages),
        }
    return episodes, diagnostics


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in names}
