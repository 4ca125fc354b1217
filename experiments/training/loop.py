"""The training loop: advance, log, checkpoint, and end with nothing lost."""

import contextlib
import time
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ...agents import AgentState
from ...launch.cluster.consensus import Consensus, require_same_replicas
from ...launch.cluster.group import Group
from ...launch.mesh import own_range, place, replicate
from ...launch.profiling.stopwatch import carve
from ...launch.profiling.tracing import Trace
from ...launch.rollouts.records import Stop, Stopped
from ...launch.schedules.interface import Resizable
from ...launch.seeds import Stream, env_seeds, key_for
from .. import ledger, pacing
from ..experiment import Experiment
from ..journal import Journal
from ..runs.checkpoints import Checkpoint
from ..runs.folder import RunFolder
from ..runs.metrics import Callback, Row
from ..runs.snapshot import Record, Snapshot, named_arrays, sha256
from .clock import Clock
from .progress import ProgressDisplay
from .validation import Validation, evaluation_due, take_scores

_OUTSIDE_UPDATE = {"environment", "inference", "transfer", "waiting", "logging", "profiling"}


class Loop:
    """One launch of a run, from its start or from a checkpoint.

    An update and the evaluation that is due after it take effect together or not at all, so the
    current snapshot is always one that can be saved and resumed exactly.
    """

    def __init__(
        self,
        experiment: Experiment,
        mesh: Mesh,
        group: Group,
        folder: RunFolder,
        stop: Stop,
        began: float,
    ) -> None:
        self._experiment, config = experiment, experiment.config
        self._config, self._mesh, self._folder, self._stop = config, mesh, folder, stop
        self._opened = contextlib.ExitStack()
        self._window = experiment.window
        self._group, self._consensus = group, Consensus(group, stop, self._window)
        self._clock = Clock(began)

    def start(self, checkpoint: Checkpoint | None) -> Snapshot:
        """Open the environments and compile."""
        config = self._config
        record = self._clock.charge_to("setup", checkpoint.record if checkpoint else Record())
        self._clock.switch("compile")
        state = best = self._experiment.initial_state()
        if checkpoint:
            state, best = (checkpoint.restore(name, state) for name in ("state", "best"))
        state, running = replicate(state, self._mesh), np.zeros(config.env.num_envs)
        seeds = env_seeds(config.seed, Stream.TRAINING, record.updates, config.env.num_envs)
        self._validation = Validation(self._experiment, self._group, self._stop)
        self._opened.callback(self._validation.close)
        trace = str(self._folder.trace) if config.profile and not self._group.rank else None
        self._schedule = self._experiment.schedule(
            self._mesh, self._group, record.steps, self._stop, trace
        )
        self._opened.callback(self._schedule.close)
        self._trace = Trace(None if self._schedule.asynchronous else trace, range(1, 2))
        self._opened.callback(self._trace.close)
        actors = self._schedule.start(state, seeds)
        if checkpoint and jax.tree.leaves(actors):
            saved = checkpoint.restore("actors", actors)
            actors = jax.tree.map(lambda leaf, like: place(leaf, like.sharding), saved, actors)
            running = checkpoint.restore("running_returns", running)
        running = running[own_range(self._mesh, len(running))]
        self._group.meet()
        record, _ = self._clock.charge(record, "compile_seconds")
        self._clock.switch("checkpoints")
        return Snapshot(state, best, actors, running, record)

    def run(
        self, snapshot: Snapshot, display: ProgressDisplay, callback: Callback
    ) -> dict[str, Any]:
        """Train until the last step, a signal or a failure, and return the summary."""
        config, consensus, failure = self._config, self._consensus, None
        folder = None if self._group.rank else self._folder
        with contextlib.closing(Journal(folder, self._whole(snapshot), callback)) as journal:
            snapshot = snapshot._replace(record=self._clock.charge(snapshot.record)[0])
            self._logged, saved_at = snapshot.record, time.monotonic()
            try:
                while snapshot.record.steps < config.steps and not consensus.stop():
                    snapshot, row = self._advance(snapshot, saved_at + config.checkpoint_seconds)
                    record = snapshot.record
                    if row:
                        journal.write(row)
                    display.show(record.steps, record.episode_return, record.steps_per_second)
                    if consensus.save_agreed:
                        self._own("checkpoints")
                        journal.save(self._whole(snapshot))
                        saved_at = time.monotonic()
            except Stopped:
                pass
            except Exception as error:
                if self._group.size > 1:  # A save needs every rank.
                    raise
                # A signal to the whole process group takes environment workers down with it.
                failure = None if self._stop() else error
            if self._schedule.asynchronous:  # What workers did from now on would be lost.
                self._schedule.close()
            journal.save(self._whole(snapshot))
        return journal.conclude(self._experiment, snapshot, failure)

    def close(self) -> None:
        self._opened.close()

    def _advance(self, before: Snapshot, save_at: float) -> tuple[Snapshot, Row | None]:
        """One update, the evaluation if one is due, and the row to log if one is."""
        config, consensus = self._config, self._consensus
        state, record, notes = self._prepare(before)
        key = key_for(config.seed, Stream.TRAINING, record.updates)
        self._clock.switch(None)
        result = self._schedule.iterate(state, before.actors, key, consensus.stop)
        self._own("communication" if self._group.size > 1 else "logging")
        running, counts = consensus.pool(
            *(before.running_returns, result.scores, time.monotonic() >= save_at),
            result.seconds.get("learner_wait", 0),
        )
        self._own("logging")
        # A rank whose rollout ends early spends the difference in its update's first all-reduce.
        in_update = result.profile.keys() - _OUTSIDE_UPDATE
        self._clock.add(carve(result.profile, "waiting", consensus.waited, in_update))
        record = ledger.count(record, counts, self._window, result.diagnostics)
        if config.adaptive:
            record = pacing.adapted(config, record, counts.returns)
        due = evaluation_due(config, before.record, record)
        if due:  # Actors must not work on the evaluation's clock, or beside its simulators.
            self._own("waiting")
            self._schedule.settle(consensus.stop)
            self._own("logging")
        record, seconds = self._clock.charge(record, "training_seconds")
        after = Snapshot(result.state, before.best, result.actors, running, record)

        after, evaluation = self._evaluate(after, due)
        if not (evaluation or ledger.row_due(config, before.record, record)):
            return after, None
        result = result._replace(diagnostics=consensus.traffic(result.diagnostics))
        row = ledger.row_of(after.record, self._logged, result, counts.steps / seconds)
        self._logged = after.record
        return after, row | notes | evaluation

    def _prepare(self, snapshot: Snapshot) -> tuple[AgentState, Record, Row]:
        """The state and the schedule as the next update needs them, and what to log of that."""
        config, record = self._config, snapshot.record
        self._own("profiling" if config.profile else "transfer")
        self._trace.step()
        self._own("transfer")
        progress = np.asarray(record.steps / config.steps, snapshot.state.progress.dtype)
        state = snapshot.state._replace(progress=replicate(progress, self._mesh))
        if not config.adaptive:
            return state, record, {}
        assert isinstance(self._schedule, Resizable)
        pace, num_envs = pacing.pace_of(config, record), config.env.num_envs
        record, _ = self._clock.charge(record, "training_seconds")
        if self._schedule.resize(pace.length(num_envs)):
            self._group.meet()
            record = self._clock.charge_to("compile", record, "compile_seconds")
        notes = {"batch": num_envs * pace.length(num_envs)}
        return pacing.at_pace(state, pace, self._mesh), record, notes

    def _evaluate(self, snapshot: Snapshot, due: bool) -> tuple[Snapshot, Row]:
        """Take in the evaluations that have ended. Workers go on through all but the last."""
        if self._schedule.asynchronous and snapshot.record.steps < self._config.steps:
            return take_scores(snapshot, self._validation.beside(snapshot, due))
        if not due:
            return snapshot, {}
        self._clock.switch("evaluation")
        results = self._validation.now(snapshot)
        record, _ = self._clock.charge(snapshot.record, "evaluation_seconds")
        self._own("logging")
        return take_scores(snapshot._replace(record=record), results)

    def _whole(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot to save: with every rank's environments, and only if the replicas agree."""
        if self._group.size == 1:
            return snapshot
        digest = sha256(named_arrays(snapshot.state))
        require_same_replicas(self._group, digest, snapshot.record.updates)
        running = self._group.gather(snapshot.running_returns).ravel()
        return snapshot._replace(actors=self._group.whole(snapshot.actors), running_returns=running)

    def _own(self, phase: str) -> None:
        """Begin a phase of the loop's own, which costs nothing while workers go on beside it."""
        self._clock.switch(None if self._schedule.asynchronous else phase)
