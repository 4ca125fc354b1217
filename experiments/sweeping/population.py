"""Running a group of trials as one vmapped program. Each keeps an ordinary run folder."""

import contextlib
import resource
import time

from jax.sharding import Mesh

from ...configs import RunConfig
from ...envs import InputError
from ...launch import Stop
from ...launch.cluster import Group
from ...launch.runner import MeshRunner, for_population
from ..runs.checkpoints import to_resume
from ..runs.provenance import launch_of
from ..training.loop import Loop
from ..training.tracked_run import TrackedRun
from .folder import Trial
from .groups import Groups
from .pbt import Rounds
from .watching import Watch

Work = list[tuple[Trial, RunConfig]]
_FILES_EACH, _OTHER_FILES = 4, 256  # The folder, its lock, the metrics and the events.


class Population:
    """Keeps a group's compiled programs, as a search comes back to them in each round."""

    def __init__(self, groups: Groups, mesh: Mesh, watch: Watch, stop: Stop, extras: bool) -> None:
        """`extras` is as for `RunWriter`."""
        self._groups, self._mesh, self._watch, self._stop = groups, mesh, watch, stop
        self._runner: MeshRunner | None = None
        self._width = self._max_width = 0
        self._extras = extras

    def train(self, work: Work, max_width: int, rounds: Rounds | None = None) -> None:
        """In waves of at most `max_width` trials, and of fewer if memory is short.

        With `rounds` of population-based training, all have to be in one wave.
        """
        began, max_width = time.monotonic(), _openable(min(max_width, len(work)))
        if max_width == len(work):  # All fit in one wave. Spare places even out the devices.
            max_width += -max_width % self._mesh.size
        # A wider program is reused, as its unused slots cost less than compiling a narrower one.
        if self._runner is None or self._max_width < max_width:
            experiment = self._groups.experiment(work[0][1])
            setup = experiment.setup(self._mesh, Group(), self._stop, self._watch.note)
            self._runner = for_population(setup, self._mesh, len(work), max_width)
            self._width, self._max_width = self._runner.layout.population or 1, max_width
        if rounds and self._width < len(work):
            raise InputError(
                f"PBT needs its {len(work):,} members in one program, and there is room for "
                f"{self._width:,}. Start again with fewer --samples, or resume on more GPUs."
            )
        compile_seconds = time.monotonic() - began
        for first in range(0, len(work), self._width):
            if not self._stop():
                wave = work[first : first + self._width]
                self._train_wave(self._runner, wave, rounds, compile_seconds)
                compile_seconds = 0.0

    def _train_wave(
        self, runner: MeshRunner, work: Work, rounds: Rounds | None, compile_seconds: float
    ) -> None:
        began = time.monotonic()
        with contextlib.ExitStack() as opened:
            members: list[tuple[Trial, TrackedRun]] = []
            for trial, config in work:
                if self._stop():
                    return
                try:
                    run = self._open(trial, config, rounds, opened)
                except InputError as error:
                    self._watch.fail(trial, error)
                    continue
                run.spend(compile_seconds, {"compile": compile_seconds})
                members.append((trial, run))
            if members:
                loop = Loop([run for _, run in members], Group(), self._stop, began, rounds)
                loop.start(lambda: runner, opened)
                loop.train(after_end=lambda index: self._watch.ended(members[index][0]))

    def _open(
        self, trial: Trial, config: RunConfig, rounds: Rounds | None, opened: contextlib.ExitStack
    ) -> TrackedRun:
        """Lock the trial's folder until `opened` closes, and read its checkpoint."""
        folder, experiment = trial.folder, self._groups.experiment(config)
        with contextlib.ExitStack() as held:  # A trial that is refused needs its lock, to say why.
            held.enter_context(folder.locked())
            checkpoint = to_resume(folder, rounds.can_resume_from) if rounds else to_resume(folder)
            parent = None if checkpoint else self._groups.parent(config)
            rows, width, extras = self._watch.rows(trial), self._width, self._extras
            run = TrackedRun(experiment, folder, checkpoint, parent, rows, Group(), width, extras)
            own, code = self._mesh.local_devices[:1], self._groups.code(config)
            run.record_launch(launch_of(config, own, run.record.steps, code, width))
            opened.push(held.pop_all())
        if checkpoint:
            checkpoint.set_aside_newer(folder.checkpoints)
        if rounds:
            rounds.admit(trial, run.record)
        return run


def _openable(trials: int) -> int:
    """How many of these trials the limit on open files allows, after raising it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_EACH * trials + _OTHER_FILES
    if 0 <= soft < wanted:
        soft = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max((soft - _OTHER_FILES) // _FILES_EACH, 1)
    return trials
