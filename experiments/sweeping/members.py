"""Running a group of trials as one vmapped program. Each keeps an ordinary run folder."""

import collections
import contextlib
import resource
import time
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from ...agents import AgentState
from ...configs import RunConfig
from ...envs import DeviceEnv, InputError, RunError
from ...launch.cohort import Cohort, Lane
from ...launch.compilation import light_jit
from ...launch.evaluation import Evaluator
from ...launch.rollouts.episodes import tally
from ...launch.rollouts.records import Stop, Stopped
from ...launch.schedules.device import FusedStep
from ...launch.schedules.interface import Iteration
from ...launch.seeds import Stream, env_seeds, key_for
from .. import ledger
from ..experiment import Experiment
from ..journal import Journal
from ..runs.folder import RunFolder
from ..runs.metrics import Callback
from ..runs.snapshot import Record, Snapshot
from ..training.clock import Clock
from ..training.request import resumed_from
from ..training.validation import Scored, evaluation_due, take_scores, validation_seeds
from .folder import Trial
from .watching import Watch

_FILES_EACH, _OTHER_FILES = 3, 256  # A lock, the metrics and the events.


class Programs:
    """What a group compiles, once for all of its trials."""

    def __init__(self, experiment: Experiment, mesh: Mesh) -> None:
        config, agent, env = self._experiment = experiment
        assert isinstance(env, DeviceEnv)
        step = FusedStep(agent, env, config.agent.rollout_length, config.acting.lag)
        self.window = experiment.window
        self._init = light_jit(agent.init)
        self.cohort = Cohort(
            step, mesh, experiment.state_shapes(), np.zeros(config.env.num_envs, np.int32)
        )
        self.evaluator = Evaluator(agent, env, config.eval.greedy, config.eval.max_steps)

    def experiment(self, config: RunConfig) -> Experiment:
        return self._experiment._replace(config=config)

    def initial_state(self, config: RunConfig) -> AgentState:
        state = jax.device_get(self._init(key_for(config.seed, Stream.PARAMETERS)))
        own = jax.tree.map(
            lambda like, value: np.asarray(value, like.dtype), state.hyperparameters, config.agent
        )
        return state._replace(hyperparameters=own)


class Member:
    """A trial that has a lane. Its clock is the wall's, which it shares with the other lanes."""

    def __init__(
        self,
        programs: Programs,
        config: RunConfig,
        folder: RunFolder,
        callback: Callback,
        began: float,
    ) -> None:
        self._programs, self._config, self._clock = programs, config, Clock(began)
        with contextlib.ExitStack() as opened:
            opened.enter_context(folder.locked())
            checkpoint = resumed_from(folder, config)
            state = programs.initial_state(config)
            seeds = env_seeds(config.seed, Stream.TRAINING, 0, config.env.num_envs)
            actors = programs.cohort.first_actors(state, seeds)
            self._now = Snapshot(state, state, actors, np.zeros(len(seeds)), Record())
            if checkpoint:
                self._now = checkpoint.snapshot(self._now)
            folder.record_launch(config, self._now.record.steps, programs.cohort.width)
            if checkpoint:
                checkpoint.set_aside_newer()
            self._journal = Journal(folder, self._now, callback)
            opened.callback(self._journal.close)
            self.close = opened.pop_all().close
        self._logged, self._saved_at = self._now.record, time.monotonic()

    @property
    def finished(self) -> bool:
        return self._now.record.steps >= self._config.steps

    def begin(self) -> None:
        """Charge the wait for the program and for the other lanes."""
        record = self._clock.charge_to("compile", self._now.record, "compile_seconds")
        self._now = self._now._replace(record=record)

    def lane(self) -> Lane:
        config, (state, _, actors, _, record) = self._config, self._now
        progress = np.asarray(record.steps / config.steps, state.progress.dtype)
        key = key_for(config.seed, Stream.TRAINING, record.updates)
        return Lane(state._replace(progress=progress), actors, key)

    def advance(self, result: Iteration, stop: Stop) -> None:
        """As in `Loop`, an update and its evaluation take effect together or not at all."""
        config, before = self._config, self._now
        running, counts = tally(before.running_returns, result.scores)
        record = ledger.count(before.record, counts, self._programs.window, result.diagnostics)
        spent = record.seconds
        record = self._clock.charge_to("vmapped", record, "training_seconds")
        speed = counts.steps / (record.seconds - spent)
        after, evaluation = Snapshot(result.state, before.best, result.actors, running, record), {}
        if evaluation_due(config, before.record, record):
            seeds = validation_seeds(config, record)
            score = float(self._programs.evaluator.returns(after.state, seeds, stop).mean())
            record = self._clock.charge_to("evaluation", record, "evaluation_seconds")
            scored = Scored(after.state, record.steps, score)
            after, evaluation = take_scores(after._replace(record=record), [scored])
        self._now = after
        if evaluation or ledger.row_due(config, before.record, record):
            self._journal.write(
                ledger.row_of(after.record, self._logged, result, speed) | evaluation
            )
            self._logged = after.record
        if time.monotonic() >= self._saved_at + config.checkpoint_seconds:
            self._journal.save(after)
            self._saved_at = time.monotonic()

    def conclude(self, failure: Exception | None = None) -> None:
        """Save, and give up the folder. A failure is written there, and not raised."""
        with contextlib.closing(self), contextlib.suppress(RunError):
            self._journal.save(self._now)
            self._journal.conclude(self._programs.experiment(self._config), self._now, failure)


def run_together(
    programs: Programs,
    trials: Sequence[tuple[Trial, RunConfig]],
    width: int,
    watch: Watch,
    stop: Stop,
) -> None:
    """A trial that ends or fails gives its lane to the next."""
    began, waiting, cohort = time.monotonic(), collections.deque(trials), programs.cohort
    cohort.compile(len(trials), _openable(min(width, len(trials))))
    members: dict[Member, Trial] = {}
    try:
        while (waiting or members) and not stop():
            joined = []
            while waiting and len(members) < cohort.width and not stop():
                trial, config = waiting.popleft()
                try:
                    joined.append(Member(programs, config, trial.folder, watch.rows(trial), began))
                    members[joined[-1]] = trial
                except InputError as error:
                    trial.fail(str(error))
                    watch.ended(trial)
            for member in joined:
                member.begin()
            for member, failure in _advance(cohort, list(members), stop).items():
                trial = members.pop(member)
                member.conclude(failure)
                watch.ended(trial)
            began = time.monotonic()
    except Stopped:
        pass
    finally:
        with contextlib.ExitStack() as each:
            for member in members:
                each.callback(member.conclude)


def _advance(cohort: Cohort, members: list[Member], stop: Stop) -> dict[Member, Exception | None]:
    """One update of each. Returns those that have ended, with why if they failed."""
    ended: dict[Member, Exception | None] = {}
    live = [member for member in members if not member.finished]
    results = cohort.iterate([member.lane() for member in live]) if live else []
    for member, result in zip(live, results, strict=True):
        try:
            if isinstance(result, RunError):
                raise result
            member.advance(result, stop)
        except RunError as error:
            ended[member] = error
    return {member: None for member in members if member.finished} | ended


def _openable(members: int) -> int:
    """So many, or as many as the limit on open files allows once it has been raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_EACH * members + _OTHER_FILES
    if 0 <= soft < wanted:
        soft = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max((soft - _OTHER_FILES) // _FILES_EACH, 1)
    return members
