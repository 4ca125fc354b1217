"""The host's side of one run in the loop: its record, its rows of metrics and its folder."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ...configs import ENV_KEYWORD, in_evaluation
from ...envs import HostEnv, RunError
from ...launch import Count, RunState
from ...launch.cluster import Group
from ...launch.profiling import OUTSIDE_TRAINING, Profile
from ...launch.runner import Evaluation, Span, UpdateReport
from ..callbacks import STOP
from ..disagreement import disagreement
from ..experiment import Experiment
from ..runs import checkpoints, kept_policies
from ..runs.arrays import named_arrays, sha256
from ..runs.checkpoints import Checkpoint
from ..runs.folder import RunFolder
from ..runs.metrics import PHASE_PREFIX, Callback
from ..runs.record import Record, Row, training_seconds
from ..runs.stored_spaces import Spaces
from .adaptive import AdaptiveBatch
from .hooks import Decision, Hook
from .parent import Parent
from .stop_rules import (
    StopAfterTime,
    StopAtScore,
    StopOnRequest,
    already_finished_early,
    stop_settings,
)
from .users_hooks import UsersHooks

_DECIDED = ("changes", "hooks", "best_return", "best_step")


class TrackedRun:
    """Rows wait here until `write_rows`, which the loop calls while the device is busy."""

    def __init__(
        self,
        experiment: Experiment,
        folder: RunFolder,
        checkpoint: Checkpoint | None,
        parent: Parent | None,
        callback: Callback,
        group: Group,
        population: int = 1,
        extras: bool = True,
    ) -> None:
        """Every rank but the first writes only a replay buffer. `extras` is as for `RunWriter`."""
        self.config = config = experiment.config
        self.record = record = checkpoint.record if checkpoint else Record()
        self.writer = None if group.rank else experiment.writer(folder, extras)
        self._experiment, self._window = experiment, experiment.window
        self._folder, self._replay = folder, experiment.saved_replay(folder, group)
        self._checkpoint, self._parent = checkpoint, parent
        if checkpoint:
            experiment.sampler.require_resumable(checkpoint)
        self._callback, self._saved = callback, self._position() if checkpoint else None
        self._kept_until = record.steps
        if not already_finished_early(record, config):
            record.early_finish = None
        self._request = StopOnRequest(folder, population)
        hooks = [
            config.stop.goal and StopAtScore(config.stop.goal, self._window),
            config.stop.after and StopAfterTime(config.stop.after),
            self.writer and self._request,
            config.adaptive and AdaptiveBatch(config),
            config.hooks and UsersHooks(experiment, group),
        ]
        self._hooks = [hook for hook in hooks if isinstance(hook, Hook)]
        self.reason_to_finish: str | None = None
        """A hook's. The run finishes as soon as its last row is known."""
        self._rows: list[Row] = []
        self._notes: Row = {}
        self._untried: dict[str, Any] = {}
        """Parts of the record as they were before the hooks' latest decisions."""
        self._unlogged: Profile = {}
        self.failure: Exception | None = None
        self.summary: dict[str, Any] = {}
        """Known once the run has been concluded."""

    @property
    def trained(self) -> bool:
        """Whether it is to take no more steps."""
        return self.record.steps >= self.config.steps or self.record.early_finish is not None

    @property
    def finished(self) -> bool:
        return self.trained and not self.record.awaiting_evaluation

    @property
    def ended(self) -> bool:
        return self.finished or self.failure is not None

    @property
    def unsaved(self) -> bool:
        return self._saved != self._position()

    @property
    def saves_replay(self) -> bool:
        return self._replay is not None and self._replay.saving

    def first_state(self, new: RunState) -> RunState:
        """The state that its seed gave, with its settings, and its checkpoint or its parent."""
        floats = new.agent.hyperparameters, self.config.agent
        own = jax.tree.map(lambda like, value: np.asarray(value, like.dtype), *floats)
        agent, checkpoint = new.agent._replace(hyperparameters=own), self._checkpoint
        run = new._replace(total_steps=Count.of(self.config.steps))
        if checkpoint is None:
            return run.beginning_with(self._parent.inherit(agent) if self._parent else agent)
        run, self._checkpoint = checkpoint.restore(run.beginning_with(agent)), None
        if self._replay and self.record.steps:
            read = self._replay.reader(checkpoint.path, checkpoint.has_episodes_for(run))
            return run._replace(replay=read)
        return run

    def pause_at(self) -> int:
        """The count of steps at which it next has to wait for the host."""
        if self.ended or self.record.awaiting_evaluation:
            return 0
        due = map(self._next_multiple, (self.config.eval.every, self.config.keep_every))
        return int(min(*due, *(hook.due_at(self.record) for hook in self._hooks)))

    @property
    def policy_is_due(self) -> bool:
        """Whether it has passed a multiple of `keep_every` since its policy was last kept."""
        every = self.config.keep_every
        return every > 0 and self.record.steps // every > self._kept_until // every

    def updates_until_due(self) -> float:
        """One that is to finish takes a last update, whose row gets the last evaluation."""
        if self.reason_to_finish:
            return 1
        return min((hook.updates_until_due(self.record) for hook in self._hooks), default=math.inf)

    def poll_hooks(self) -> None:
        for hook in self._hooks:
            self._follow(hook.poll(self.record))

    def before_span(self) -> None:
        """A hook that fails, fails the run."""
        record = self.record
        self._untried = self._untried or {
            name: copy.copy(getattr(record, name)) for name in _DECIDED
        }
        try:
            for hook in () if self.reason_to_finish else self._hooks:
                self._follow(hook.before_span(record))
        except RunError as error:
            self.fail(error)

    def fail(self, failure: Exception | None) -> None:
        """Changes under which no update was made are taken back, so that the run can be resumed."""
        if failure and not self.failure:
            self.failure = failure
            vars(self.record).update(self._untried)

    def spend(self, seconds: float, profile: Profile) -> None:
        """Take in time that belongs to no update. The next row reports it."""
        self.record.spend(seconds, profile)
        self._add_unlogged(profile)

    def take_span(self, span: Span, seconds: float, profile: Profile) -> None:
        """Count a span's updates, among which its time is divided evenly."""
        record, updates, last_row = self.record, span.updates, False
        evaluate_at = self._next_multiple(self.config.eval.every)
        self._untried = {} if updates else self._untried
        self.fail(span.failure)
        each = training_seconds(seconds, profile) / max(len(updates), 1)
        record.spend(seconds, profile)
        shared = {name: spent for name, spent in profile.items() if name not in OUTSIDE_TRAINING}
        self._add_unlogged({name: profile[name] for name in profile.keys() - shared})
        for left, update in zip(reversed(range(len(updates))), updates, strict=True):
            logged = record.updates // self.config.log_every
            record.count(update)
            self._add_unlogged(shared, 1 / len(updates))
            if not left:
                for hook in self._hooks:
                    self._follow(hook.after_span(record, updates))
                last_row = self._finish_if_wanted() or record.steps >= evaluate_at
            has_evaluation = not left and span.evaluations
            if last_row or has_evaluation or record.updates // self.config.log_every > logged:
                self._rows.append(self._row(update, record.seconds - left * each, each))
        if last_row and self.config.eval.every:
            record.awaiting_evaluation = self._rows.pop()

    def take_evaluations(self, evaluations: Sequence[Evaluation]) -> list[Evaluation]:
        """Log them in the latest row. Returns those that are the best so far."""
        record, improved = self.record, []
        for evaluation in evaluations:
            score = evaluation.means["episode_return"]
            if not math.isfinite(evaluation.means.get("return_so_far", score)):
                cause = f"the environment {self.config.env.name} returned a non-finite reward"
                self.failure = RunError(f"in an evaluation, {cause}")
                break
            row = record.awaiting_evaluation or self._rows[-1]
            record.last_evaluation = {in_evaluation(k): v for k, v in evaluation.means.items()}
            row |= record.last_evaluation | {"eval_step": evaluation.step}
            for hook in self._hooks:
                self._follow(hook.after_evaluation(record))
            if self.reason_to_finish == "score" and record.awaiting_evaluation:
                self._finish_if_wanted()
            if score is not None and (record.best_return is None or score >= record.best_return):
                record.best_return, record.best_step = score, evaluation.step
                improved.append(evaluation)
        return improved

    def end_evaluation(self) -> None:
        """Release the row that waited for an evaluation, with the time that this took."""
        if (row := self.record.awaiting_evaluation) and not self.failure:
            row["seconds"] = self.record.seconds
            for key, spent in self._take_unlogged().items():
                row[key] = row.get(key, 0) + spent
            self._rows.append(row)
            self.record.awaiting_evaluation = None

    def record_launch(self, launch: dict[str, Any]) -> None:
        """Add it to run.json, with the run's spaces and what it started from."""
        env, facts = self._experiment.env, {}
        facts["spaces"] = Spaces.of(env).as_json()
        if isinstance(env, HostEnv) and env.protocol:
            facts["protocol"] = env.protocol
        if self._parent:
            facts["parent"] = self._parent.as_json
        self._folder.record_launch(launch, facts)
        if self._parent:
            self._parent.keep_in(self._folder)

    def write_rows(self) -> None:
        rows, self._rows = self._rows, []
        if self.writer and rows:
            self.writer.write(rows)
            for row in rows:
                if self._callback(dict(row)) is STOP:
                    self._request.requested = True

    def keep_policy(self, run: RunState) -> None:
        """The one that is due."""
        self._kept_until = steps = self.record.steps
        if self.writer:
            arrays = named_arrays({"state": run.agent.for_acting()._replace(hyperparameters=None)})
            arrays |= self._experiment.sampler.arrays("state", run.agent)
            multiple = steps - steps % self.config.keep_every
            self._folder.despite_moves(kept_policies.save, multiple, steps, arrays)

    def save(self, run: RunState) -> None:
        """Its rows must have been written."""
        if not self.unsaved:
            return
        replay = None
        if self._replay and self._replay.saving and run.replay:
            replay = self._replay.stage(run.replay)
        if self.writer:
            sampler = self._experiment.sampler
            samples = sampler.arrays("state", run.agent) | sampler.arrays("best", run.best)
            self._folder.despite_moves(checkpoints.save, run, self.record, samples, replay)
        self._saved = self._position()

    def write_last_rows(self) -> None:
        """A row whose evaluation is pending is logged without it."""
        if row := self.record.awaiting_evaluation:
            self._rows.append(row)
        self.write_rows()

    def conclude(self, run: RunState) -> None:
        """Save, and write the summary."""
        self.save(run)
        status = "finished" if self.finished else "failed" if self.failure else "stopped"
        digest = sha256(named_arrays(run.agent.params))
        reason = (self.record.early_finish or {}).get("reason", "steps") if self.finished else None
        self.summary = {"status": status, "finished_by": reason, **self.record.summary()}
        self.summary["average_return"] = self.writer and self.writer.average(self.config.steps)
        self.summary["params_sha256"] = digest
        if self.finished and (rules := self.config.eval).every:
            played = self.record.last_evaluation, rules.episodes, rules.greedy
            if text := disagreement(self.record, self._window, *played, self._experiment.env):
                self.summary["disagreement"] = text
        if stages := self.record.lineage["stages"]:
            self.summary["lineage"] = stages
        if self.writer:
            self.writer.write_outcome(self.summary, self.failure)

    def _follow(self, decision: Decision) -> None:
        record = self.record
        if decision.finish == "score" or not self.reason_to_finish:
            self.reason_to_finish = decision.finish
        for key, value in decision.changes.items():
            if key.startswith(ENV_KEYWORD) and value != record.changes.get(key):
                record.best_return = record.best_step = None  # That was on another task.
            record.changes[key] = value
        self._notes |= decision.notes

    def _finish_if_wanted(self) -> bool:
        if (reason := self.reason_to_finish) and not self.record.early_finish:
            self.record.early_finish = {"reason": reason, "settings": stop_settings(self.config)}
        return bool(reason)

    def _next_multiple(self, every: int) -> int:
        """Or the run's last step, if that comes first or `every` is 0."""
        done, earlier = self.record.steps, self.config.earlier_totals
        # A run that was extended at its end had been evaluated there.
        steps = min([self.config.steps, *(end for until, end in earlier if done < until == end)])
        return min((self.record.steps // every + 1) * every, steps) if every else steps

    def _position(self) -> tuple[Any, ...]:
        """A value that changes whenever there is something new to save."""
        record = self.record
        awaiting, rounds = bool(record.awaiting_evaluation), record.lineage["rounds"]
        return record.steps, record.updates, record.best_step, awaiting, rounds, record.early_finish

    def _row(self, update: UpdateReport, seconds: float, duration: float) -> Row:
        record, diagnostics = self.record, update.diagnostics
        return {
            **record.counts(),
            "seconds": seconds,
            "steps_per_second": update.steps / duration,
            **diagnostics,
            **record.ratios(diagnostics),
            **{key: v for key, v in record.changes.items() if isinstance(v, int | float)},
            **self._notes,
            **self._take_unlogged(),
        }

    def _add_unlogged(self, profile: Profile, share: float = 1.0) -> None:
        for phase, seconds in profile.items():
            self._unlogged[phase] = self._unlogged.get(phase, 0) + share * seconds

    def _take_unlogged(self) -> Row:
        phases, self._unlogged = self._unlogged, {}
        return {PHASE_PREFIX + name: seconds for name, seconds in phases.items() if seconds}
