"""The one host loop, for a lone run and for a population: advance, log, evaluate and save."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from ...envs import RunError
from ...launch import RunState, Stop, Stopped
from ...launch.cluster import Group
from ...launch.profiling import Profile, Stopwatch, Trace
from ...launch.runner import Changes, Runner, SpanRequest
from ..runs.arrays import named_arrays, sha256
from .hooks import REASONS, Selection
from .pacing import Pacing, SpanPlan
from .tracked_run import TrackedRun

_WRITING_THREADS = 4


class Loop:
    """One launch of some runs, which share a runner, a clock, and all but their float settings.

    A span is several updates that run without returning to this loop. Between two spans, every run
    can be saved and resumed exactly.
    """

    def __init__(
        self,
        runs: Sequence[TrackedRun],
        group: Group,
        stop: Stop,
        began: float,
        selection: Selection | None = None,
    ) -> None:
        """`began` is the `time.monotonic()` from which the runs' clocks count."""
        self._runs, self._group, self._stop = runs, group, stop
        self._live, self._selection = list(range(len(runs))), selection
        self._changes: dict[int, Changes] = {}
        self._watch, self._recorded_until = Stopwatch(), time.monotonic()
        for run in runs:
            run.spend(self._recorded_until - began, {"setup": self._recorded_until - began})

    def start(self, make_runner: Callable[[], Runner], opened: contextlib.ExitStack) -> None:
        """Compile, and open the environments. Nothing is written. `opened` is to close it all."""
        for run in self._runs:
            if run.writer:
                opened.callback(run.writer.close)
        self._watch.switch("compile")
        self._runner = runner = opened.enter_context(contextlib.closing(make_runner()))
        changes = [run.record.as_changes() for run in self._runs]
        new = runner.new_states([run.config.seed for run in self._runs], changes)
        states = [run.first_state(state) for run, state in zip(self._runs, new, strict=True)]
        runner.start(states, changes, while_waiting=self._import_writers)
        self._changes = dict(enumerate(changes))
        # After a Cholesky factorisation, OpenBLAS's threads would spin on every core. Only now has
        # JAX loaded it.
        opened.enter_context(threadpool_limits(1, "blas"))
        self._record_elapsed_time()

    def train(
        self,
        after_span: Callable[[], None] = lambda: None,
        after_end: Callable[[int], None] = lambda _: None,
        trace_folder: str | None = None,
    ) -> None:
        """Go on until every run has finished or failed, or until a stop, and conclude them all."""
        self._after_end, self._pacing = after_end, Pacing(self._runs[0].config)
        self._watch.switch("checkpoints")
        self._save()
        for run in self._runs:
            if run.writer:
                run.writer.begin(run.record)
        with contextlib.closing(Trace(trace_folder, range(1, 2))) as trace:
            while self._conclude_ended() and not (plan := self._agree()).stop:
                if plan.save:
                    self._save()
                all_wait = not any(self._pauses())
                awaiting = [i for i in self._live if self._runs[i].record.awaiting_evaluation]
                if all_wait and awaiting:
                    self._evaluate(awaiting)
                    continue
                if all_wait:  # Nothing is saved between a round and the next update.
                    self._hold_round()
                with self._watch.phase("profiling" if trace_folder else "logging"):
                    trace.step()
                self._advance(plan._replace(updates=1) if trace.running else plan)
                after_span()
        self._runner.close()  # Or Hogwild's workers would go on with work that is lost.
        self._conclude(self._live)

    def _agree(self) -> SpanPlan:
        """Any rank can ask for a stop. The rest is for the first rank to decide."""
        self._watch.switch("communication" if self._group.size > 1 else "logging")
        own = self._pacing.plan(self._runs[self._live[0]].record, self._stop())
        for index in self._live:
            self._runs[index].poll_hooks()
        if self._group.size == 1:
            return own
        (run,) = self._runs
        plans = self._group.gather(np.array([*own, REASONS.index(run.reason_to_finish)], float))
        _, save, updates, time_phases, reason = plans[0]
        run.reason_to_finish = REASONS[int(reason)]
        return SpanPlan(bool(plans[:, 0].any()), bool(save), int(updates), bool(time_phases))

    def _pauses(self) -> list[int]:
        """For each run, the count of steps at which it next has to wait, or 0 if it waits now."""
        round_at = self._selection.next_round_at() if self._selection else math.inf
        return [
            int(min(run.pause_at(), round_at)) if run.record.steps < round_at else 0
            for run in self._runs
        ]

    def _hold_round(self) -> None:
        assert self._selection
        with self._watch.phase("checkpoints"):
            records = {index: self._runs[index].record for index in self._live}
            self._runner.copy_runs(self._selection.select(records))
        self._changes.clear()  # A copy has brought its parent's settings with it.

    def _advance(self, plan: SpanPlan) -> None:
        self._apply_hooks()
        pauses = self._pauses()
        moving = (run for run, pause in zip(self._runs, pauses, strict=True) if pause)
        until_hook = min((run.updates_until_due() for run in moving), default=1)
        request = SpanRequest(int(min(plan.updates, until_hook)), pauses, plan.time_phases)
        spans = self._runner.advance(request, self._watch, while_waiting=self._write_rows)
        seconds, profile = self._lap()
        self._pacing.spanned(plan, max(len(span.updates) for span in spans), seconds, profile)
        for index in self._live:
            run, span = self._runs[index], spans[index]
            run.take_span(
                span._replace(failure=self._failure_to_record(span.failure)), seconds, profile
            )
            if improved := run.take_evaluations(span.evaluations):
                self._runner.keep_as_best(improved)
        if due := [index for index in self._live if self._runs[index].policy_is_due]:
            with self._watch.phase("checkpoints"):
                self._write_each(TrackedRun.keep_policy, due)

    def _evaluate(self, indices: list[int]) -> None:
        """After a stop the evaluation stays pending, and a resumed run begins with it."""
        self._write_rows()
        wanted = self._runs[0].config.eval.every > 0  # A resumed run may have turned them off.
        last = all(self._runs[index].trained for index in indices)
        try:
            evaluations = self._runner.evaluate(indices, self._watch, last) if wanted else []
        except Stopped:
            return
        except Exception as error:
            for index in indices:
                if len(indices) > 1 and isinstance(error, RunError):  # Find whose episode it was.
                    self._evaluate([index])
                else:
                    self._runs[index].failure = self._failure_to_record(error)
            return
        self._record_elapsed_time()
        improved = []
        for evaluation in evaluations:
            improved += self._runs[evaluation.run].take_evaluations([evaluation])
        if improved:
            self._runner.keep_as_best(improved)
        for index in indices:
            self._runs[index].end_evaluation()

    def _apply_hooks(self) -> None:
        """For the runs that are about to take steps."""
        for index in (index for index, pause in enumerate(self._pauses()) if pause):
            run = self._runs[index]
            run.before_span()
            if not run.failure and (changes := run.record.as_changes()) != self._changes.get(index):
                self._changes[index] = changes
                try:  # Another length may need another program.
                    with self._watch.phase("compile" if changes.rollout_length else "logging"):
                        self._runner.change(index, changes)
                except RunError as error:
                    run.fail(self._failure_to_record(error))

    def _failure_to_record(self, failure: Exception | None) -> Exception | None:
        """The failure to save with the run, if any. With several ranks it is raised instead."""
        if failure and self._group.size > 1:  # A save needs every rank.
            raise failure
        # A signal to the whole process group takes environment workers down with it.
        return None if self._stop() else failure

    def _write_rows(self) -> None:
        for index in self._live:
            self._runs[index].write_rows()

    def _save(self) -> None:
        began = time.monotonic()
        with self._watch.phase("checkpoints"):
            self._write_rows()
            self._write_each(TrackedRun.save, [i for i in self._live if self._runs[i].unsaved])
            if self._selection:
                self._selection.saved()
        self._pacing.saved(time.monotonic() - began if self._runs[0].saves_replay else 0.0)

    def _conclude_ended(self) -> bool:
        """Returns whether any run is left."""
        self._conclude([index for index in self._live if self._runs[index].ended])
        return bool(self._live)

    def _conclude(self, indices: list[int]) -> None:
        if not indices:
            return
        self._record_elapsed_time()
        with self._watch.phase("checkpoints"):
            for index in indices:
                self._runs[index].write_last_rows()
            if self._selection:  # Save everyone, so that no resume repeats a round without these.
                self._save()
            self._write_each(TrackedRun.conclude, indices)
            for index in indices:
                stopping_many = len(self._runs) > 1 and self._stop()
                if (writer := self._runs[index].writer) and not stopping_many:
                    writer.draw_curve()
                self._after_end(index)
        self._live = sorted(set(self._live) - set(indices))

    def _write_each(
        self, write: Callable[[TrackedRun, RunState], None], indices: list[int]
    ) -> None:
        """One download brings these runs to the host, and they wait for the disk together."""
        pairs = zip((self._runs[i] for i in indices), self._fetch(indices), strict=True)
        if len(indices) == 1:
            return write(*next(pairs))
        # A replay buffer passes through memory as it is written, so those take turns.
        with ThreadPoolExecutor(1 if self._runs[0].saves_replay else _WRITING_THREADS) as threads:
            writes = [threads.submit(write, *pair) for pair in pairs]
        for done in writes:
            done.result()

    def _import_writers(self) -> None:
        if writer := self._runs[0].writer:
            writer.import_libraries()

    def _fetch(self, indices: list[int]) -> list[RunState]:
        states = self._runner.fetch(indices) if indices else []
        if states and self._group.size > 1:
            digest = sha256(named_arrays(states[0].policy))
            self._group.require_same_replicas(digest, self._runs[0].record.updates)
        return states

    def _record_elapsed_time(self) -> None:
        seconds, profile = self._lap()
        for index in self._live:
            self._runs[index].spend(seconds, profile)

    def _lap(self) -> tuple[float, Profile]:
        """The wall time since the last call, and the phases that it went to."""
        profile, before = self._watch.drain(), self._recorded_until
        self._recorded_until = time.monotonic()
        self._watch.switch("logging")
        return self._recorded_until - before, profile
