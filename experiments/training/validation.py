"""Scoring a run's policy as it trains."""

import contextlib
import dataclasses
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from ...agents import AgentState
from ...configs import RunConfig
from ...launch.cluster.group import Group
from ...launch.evaluation import Evaluator
from ...launch.rollouts.records import Stop, Stopped
from ...launch.rollouts.threads import ActorThreads
from ...launch.seeds import Stream, env_seeds
from ..experiment import Experiment
from ..runs.metrics import Row
from ..runs.snapshot import Record, Snapshot


class Scored(NamedTuple):
    state: AgentState
    step: int
    mean_return: float


def evaluation_due(config: RunConfig, before: Record, after: Record) -> bool:
    every = config.eval.every
    return every > 0 and (
        after.steps >= config.steps or after.steps // every > before.steps // every
    )


def validation_seeds(config: RunConfig, record: Record) -> np.ndarray:
    return env_seeds(config.seed, Stream.VALIDATION, record.updates, config.eval.episodes)


def take_scores(snapshot: Snapshot, results: list[Scored]) -> tuple[Snapshot, Row]:
    """The snapshot with the best policy so far, and what to log of the last result."""
    record, row = snapshot.record, {}
    for state, step, score in results:
        row = {"eval_return": score, "eval_step": step}
        if record.best_return is None or score >= record.best_return:
            snapshot = snapshot._replace(best=state)
            record = dataclasses.replace(record, best_return=score, best_step=step)
    return snapshot._replace(record=record), row


class Validation:
    """Evaluates at once or, for a schedule that does not stop for it, on a thread. Rank 0 plays."""

    def __init__(self, experiment: Experiment, group: Group, stop: Stop) -> None:
        config, agent, env = experiment
        self._evaluator = Evaluator(agent, env, config.eval.greedy, config.eval.max_steps)
        self._config, self._stop, self._thread = config, stop, ActorThreads(1)
        self._under_way: list[Future[Scored]] = []
        self._group, self._owed = group, False

    def now(self, snapshot: Snapshot) -> list[Scored]:
        """The result of any evaluation that is under way, and then the snapshot's."""
        return [*self._collect(), self._score(snapshot, self._stop)]

    def beside(self, snapshot: Snapshot, due: bool) -> list[Scored]:
        """Any result that is ready. An evaluation that is due begins once the last has ended."""
        results = self._collect() if all(future.done() for future in self._under_way) else []
        self._owed |= due
        if self._owed and not self._under_way:
            self._under_way = self._thread.submit(
                lambda _, stop: self._score(snapshot, stop), self._stop
            )
            self._owed = False
        return results

    def close(self) -> None:
        self._thread.close()

    def _collect(self) -> list[Scored]:
        futures, self._under_way = self._under_way, []
        return self._thread.gather(futures, self._stop)

    def _score(self, snapshot: Snapshot, stop: Stop) -> Scored:
        seeds, score = validation_seeds(self._config, snapshot.record), np.full(1, np.nan)
        if self._group.rank == 0:
            with contextlib.suppress(Stopped):
                score[0] = self._evaluator.returns(snapshot.state, seeds, stop).mean()
        if np.isnan(mean := self._group.gather(score)[0, 0]):
            raise Stopped
        return Scored(snapshot.state, snapshot.record.steps, float(mean))
