"""The training loop: advance, log, checkpoint, and end with nothing lost."""

import contextlib
import dataclasses
import time
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ..envs import RunError
from ..envs.errors import describe
from ..envs.registry import find_env
from ..launch.cluster.consensus import Consensus, require_same_replicas
from ..launch.cluster.group import Group
from ..launch.devices import own_range, place, replicate
from ..launch.rollout import Stop, Stopped
from ..launch.seeds import Stream, env_seeds, key_for
from .checkpoints import Checkpoint
from .experiment import Experiment
from .journal import Journal
from .metrics import Row
from .progress import ProgressDisplay
from .run_folder import RunFolder
from .snapshot import Record, Snapshot, named_arrays, sha256
from .validation import Validation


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
        self._window = 20 if find_env(config.env.name, config.env.backend)[1] == "atari" else 100
        self._group, self._consensus = group, Consensus(group, stop, self._window)
        self._clock = began

    def start(self, checkpoint: Checkpoint | None) -> Snapshot:
        """Open the environments and compile."""
        config, setup = self._config, self._lap()
        record = checkpoint.record if checkpoint else Record()
        state = best = self._experiment.initial_state()
        if checkpoint:
            state, best = (checkpoint.restore(name, state) for name in ("state", "best"))
        state, running = replicate(state, self._mesh), np.zeros(config.env.num_envs)
        seeds = env_seeds(config.seed, Stream.TRAINING, record.updates, config.env.num_envs)
        self._validation = Validation(self._experiment, self._group, self._stop)
        self._opened.callback(self._validation.close)
        self._schedule = self._experiment.schedule(
            self._mesh, self._group, record.steps, self._stop
        )
        self._opened.callback(self._schedule.close)
        actors = self._schedule.start(state, seeds)
        if checkpoint and jax.tree.leaves(actors):
            saved = checkpoint.restore("actors", actors)
            actors = jax.tree.map(lambda leaf, like: place(leaf, like.sharding), saved, actors)
            running = checkpoint.restore("running_returns", running)
        running = running[own_range(self._mesh, len(running))]
        self._group.meet()
        compiling = self._lap()
        record = _add(record, seconds=setup + compiling, compile_seconds=compiling)
        return Snapshot(state, best, actors, running, record)

    def run(self, snapshot: Snapshot, display: ProgressDisplay) -> dict[str, Any]:
        """Train until the last step, a signal or a failure, and return the summary."""
        config, consensus, failure = self._config, self._consensus, None
        folder = None if self._group.rank else self._folder
        with contextlib.closing(Journal(folder, self._whole(snapshot))) as journal:
            snapshot = snapshot._replace(record=_add(snapshot.record, seconds=self._lap()))
            saved_at = time.monotonic()
            try:
                while snapshot.record.steps < config.steps and not consensus.stop():
                    snapshot, row = self._advance(snapshot, saved_at + config.checkpoint_seconds)
                    record = snapshot.record
                    if row:
                        journal.write(row)
                    display.show(record.steps, record.episode_return, record.steps_per_second)
                    if consensus.save_agreed:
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
        summary = self._summarize(snapshot, failed=failure is not None)
        title = f"{config.agent_name} on {config.env.name}, seed {config.seed}"
        journal.conclude(summary, title, self._window, failure)
        if failure:
            cause = failure if isinstance(failure, RunError) else describe(failure)
            raise RunError(
                f"{cause}. The run stopped, and its last good state, at step "
                f"{snapshot.record.steps:,}, is saved in {self._folder.path}; see error.txt there."
            ) from failure
        return summary

    def close(self) -> None:
        self._opened.close()

    def _advance(self, before: Snapshot, save_at: float) -> tuple[Snapshot, Row | None]:
        """One update, the evaluation if one is due, and the row to log if one is."""
        config, record, consensus = self._config, before.record, self._consensus
        progress = np.asarray(record.steps / config.steps, before.state.progress.dtype)
        progress = replicate(progress, self._mesh)
        key = key_for(config.seed, Stream.TRAINING, record.updates)
        result = self._schedule.iterate(
            before.state._replace(progress=progress), before.actors, key, consensus.stop
        )
        running, (steps, updates, episodes, returns) = consensus.pool(
            before.running_returns, result.scores, save=time.monotonic() >= save_at
        )
        record = _add(record, steps=steps, updates=updates, episodes=episodes)
        every, last = config.eval.every, record.steps >= config.steps
        due = every > 0 and (last or record.steps // every > before.record.steps // every)
        if due:  # Actors must not work on the evaluation's clock, or beside its simulators.
            self._schedule.settle(consensus.stop)
        seconds = self._lap()
        record = _add(record, seconds=seconds, training_seconds=seconds)
        recent = (*record.recent_returns, *returns[-self._window :].tolist())[-self._window :]
        record = dataclasses.replace(record, recent_returns=recent)
        after = Snapshot(result.state, before.best, result.actors, running, record)

        after, evaluation = self._evaluate(after, due, last)
        log_due = record.updates // config.log_every > before.record.updates // config.log_every
        if not (last or evaluation or log_due):
            return after, None
        return after, {
            "step": record.steps,
            "update": record.updates,
            "seconds": after.record.seconds,
            "episodes": record.episodes,
            "episode_return": record.episode_return,
            "steps_per_second": steps / seconds,
            **{f"{phase}_seconds": spent for phase, spent in result.seconds.items()},
            **consensus.traffic(result.diagnostics),
            **evaluation,
        }

    def _evaluate(self, snapshot: Snapshot, due: bool, last: bool) -> tuple[Snapshot, Row]:
        """Take in the evaluations that have ended. Workers go on through all but the last."""
        record, row = snapshot.record, {}
        if self._schedule.asynchronous and not last:
            results = self._validation.beside(snapshot, due)
        elif due:
            results, seconds = self._validation.now(snapshot), self._lap()
            record = _add(record, seconds=seconds, evaluation_seconds=seconds)
        else:
            return snapshot, row
        for state, step, score in results:
            row = {"eval_return": score, "eval_step": step}
            if record.best_return is None or score >= record.best_return:
                snapshot = snapshot._replace(best=state)
                record = dataclasses.replace(record, best_return=score, best_step=step)
        return snapshot._replace(record=record), row

    def _summarize(self, snapshot: Snapshot, failed: bool) -> dict[str, Any]:
        config, record = self._config, snapshot.record
        ending = "failed" if failed else "stopped"
        return {
            "status": "finished" if record.steps >= config.steps else ending,
            "steps": record.steps,
            "updates": record.updates,
            "episodes": record.episodes,
            "seconds": record.seconds,
            "compile_seconds": record.compile_seconds,
            "evaluation_seconds": record.evaluation_seconds,
            "steps_per_second": record.steps_per_second,
            "final_return": record.episode_return,
            "best_eval_return": record.best_return,
            "best_step": record.best_step,
            "params_sha256": sha256(named_arrays(snapshot.state.params)),
        }

    def _whole(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot to save: with every rank's environments, and only if the replicas agree."""
        if self._group.size == 1:
            return snapshot
        digest = sha256(named_arrays(snapshot.state))
        require_same_replicas(self._group, digest, snapshot.record.updates)
        running = self._group.gather(snapshot.running_returns).ravel()
        return snapshot._replace(actors=self._group.whole(snapshot.actors), running_returns=running)

    def _lap(self) -> float:
        """Seconds since the last call."""
        before, self._clock = self._clock, time.monotonic()
        return self._clock - before


def _add(record: Record, **amounts: float) -> Record:
    sums = {name: getattr(record, name) + amount for name, amount in amounts.items()}
    return dataclasses.replace(record, **sums)
