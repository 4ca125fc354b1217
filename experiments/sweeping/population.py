"""Running a group of trials as one vmapped program. Each keeps an ordinary run folder."""

import contextlib
import resource
import time
from collections.abc import Sequence

from jax.sharding import Mesh

from ...configs import RunConfig
from ...envs import InputError
from ...launch import Stop
from ...launch.cluster import Group
from ...launch.schedules import DeviceSchedule
from ..experiment import Experiment
from ..runs.checkpoints import Checkpoint
from ..training.loop import Loop
from ..training.request import resumed_from
from ..training.tracked_run import TrackedRun
from .folder import Trial
from .watching import Watch

Work = Sequence[tuple[Trial, RunConfig]]
_FILES_EACH, _OTHER_FILES = 4, 256  # The folder, its lock, the metrics and the events.


class Population:
    """Keeps a group's compiled programs, as a search comes back to them in each round."""

    def __init__(self, experiment: Experiment, mesh: Mesh, watch: Watch, stop: Stop) -> None:
        self._experiment, self._mesh, self._watch, self._stop = experiment, mesh, watch, stop
        self._schedule: DeviceSchedule | None = None
        self._width = self._max_width = 0

    def train(self, work: Work, max_width: int) -> None:
        """In waves of at most `max_width` trials, and of fewer if memory is short."""
        began, max_width = time.monotonic(), _openable(min(max_width, len(work)))
        # A wider program is reused, as its unused slots cost less than compiling a narrower one.
        if self._schedule is None or self._max_width < max_width:
            setup = self._experiment.setup(Group(), self._stop, self._watch.note)
            lag = self._experiment.config.acting.lag
            self._schedule = DeviceSchedule.for_population(
                setup, self._mesh, lag, len(work), max_width
            )
            self._width, self._max_width = self._schedule.layout.population or 1, max_width
        compile_seconds = time.monotonic() - began
        for first in range(0, len(work), self._width):
            if not self._stop():
                self._train_wave(self._schedule, work[first : first + self._width], compile_seconds)
                compile_seconds = 0.0

    def _train_wave(self, schedule: DeviceSchedule, work: Work, compile_seconds: float) -> None:
        began = time.monotonic()
        with contextlib.ExitStack() as opened:
            trials, runs = [], []
            for trial, config in work:
                try:
                    with contextlib.ExitStack() as held:
                        held.enter_context(trial.folder.locked())
                        checkpoint = self._launch(trial, config)
                        opened.push(held.pop_all())
                except InputError as error:
                    trial.fail(str(error))
                    self._watch.ended(trial)
                    continue
                experiment = self._experiment._replace(config=config)
                run = TrackedRun(experiment, trial.folder, checkpoint, self._watch.rows(trial))
                run.spend(compile_seconds, {"compile": compile_seconds})
                runs.append(opened.enter_context(contextlib.closing(run)))
                trials.append(trial)
            if runs:
                loop = Loop(runs, Group(), self._stop, began)
                loop.start(lambda: schedule, opened)
                loop.train(after_end=lambda index: self._watch.ended(trials[index]))

    def _launch(self, trial: Trial, config: RunConfig) -> Checkpoint | None:
        checkpoint = resumed_from(trial.folder, config)
        if checkpoint:
            checkpoint.set_aside_newer(trial.folder.checkpoints)
        trial.folder.record_launch(
            config, checkpoint.record.steps if checkpoint else 0, self._width
        )
        return checkpoint


def _openable(trials: int) -> int:
    """So many, or as many as the limit on open files allows once it has been raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_EACH * trials + _OTHER_FILES
    if 0 <= soft < wanted:
        soft = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max((soft - _OTHER_FILES) // _FILES_EACH, 1)
    return trials
