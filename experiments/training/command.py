"""`train`: start a run, or resume one."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jax.sharding import Mesh

from ...configs import RunConfig
from ...envs import SUCCESS, InputError, RunError, describe
from ...launch import Stop, make_mesh
from ...launch.cluster import Group
from ..disagreement import report_disagreement
from ..experiment import Experiment, require_other_processes_can_build
from ..runs.checkpoints import to_resume
from ..runs.folder import RunFolder
from ..runs.metrics import Callback, read_rows
from ..runs.provenance import code_of, launch_of
from ..runs.record import Row
from .announcement import announcement
from .interruption import StopRequest
from .loop import Loop
from .membership import as_rank, rank_log
from .parent import Parent
from .progress import ProgressDisplay
from .request import Request, summary_if_finished
from .supervisor import supervise
from .tracked_run import TrackedRun


class TrainResult(NamedTuple):
    """What `train` returns."""

    folder: Path
    summary: dict[str, Any]
    """What summary.json holds."""

    @property
    def metrics(self) -> list[Row]:
        """The logged rows, which `pandas.DataFrame` takes as they are."""
        return list(read_rows(RunFolder(self.folder).metrics))


def train(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    preset: str | None = None,
    resume: str | Path | None = None,
    quiet: bool = False,
    coordinator: str | None = None,
    rank: int | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> TrainResult:
    """Train an agent, as `shoal train` does.

    Settings have their flags' names, and a section is a dict:
    `train(agent={"name": "trpo", "max_kl": 0.02}, env="CartPole-v1", steps="200k")`.
    `network` may be a Flax module, and `env` a class, a function or an environment. `callback`
    gets each row that is logged, and can return `shoal.STOP` to have the run finish.

    Ctrl-C, SIGTERM and SIGHUP save the run, and then have their usual effect.

    With `coordinator`, this process is one rank of the run. It must not have used JAX yet, and
    a fault in any rank ends it.

    Raises:
        InputError: A setting or file is wrong. Nothing has been changed.
        RunError: The run failed. Its last good state, or a group's last checkpoint, is saved.
    """
    began, request = time.monotonic(), Request(settings, out, config, preset, resume)
    with StopRequest(pass_on=True, callback=callback) as stop:
        if coordinator is None and rank is None:
            result = run_request(request, quiet, stop.callback, stop)
            report_disagreement(result.summary)
            return result
        with as_rank(request, coordinator, rank, stop) as (resolved, group):
            return _run(request, resolved, group, quiet, stop.callback, stop, began)


def run_request(request: Request, quiet: bool, callback: Callback, stop: Stop) -> TrainResult:
    """A whole run: in this process, or in those that it launches."""
    began, config = time.monotonic(), request.resolve()
    if not config.needs_launcher:
        return _run(request, config, Group(), quiet, callback, stop, began)
    folder, summary = supervise(request, config, quiet, callback, stop)
    return TrainResult(folder.path, summary)


def _run(
    request: Request,
    config: RunConfig,
    group: Group,
    quiet: bool,
    callback: Callback,
    stop: Stop,
    began: float,
) -> TrainResult:
    """This process's part of a run. Rank 0 alone writes the folder, but for each rank's log."""
    experiment, mesh = _prepare(config, group)
    parent = Parent.of(experiment) if request.resume is None else None
    config = parent.pin(experiment.config) if parent else experiment.config
    folder = RunFolder(group.announce(None if group.rank else str(request.folder(config).path)))
    if group.rank and (request.resume or request.out):
        folder = request.folder(config)
    with contextlib.ExitStack() as opened:
        if group.rank == 0:
            opened.enter_context(request.writing_in(folder, experiment))
        checkpoint = None if request.resume is None else to_resume(folder)
        step = checkpoint.record.steps if checkpoint else 0
        group.require_same({"the checkpoint's step": step}, "All ranks must see one run folder.")
        if group.size == 1 and (summary := summary_if_finished(folder, config, checkpoint)):
            return TrainResult(folder.path, summary)

        if request.resume is not None and not checkpoint:
            parent = Parent.of(experiment)

        if replay := experiment.saved_replay(folder, group):
            replay.require_shared_folder()
        log = opened.enter_context(rank_log(folder, group))
        display = ProgressDisplay(config.steps, quiet or group.rank > 0, log)
        display.note(announcement(experiment, mesh.local_devices, experiment.actor_places(mesh)))
        opened.enter_context(display)
        run = TrackedRun(experiment, folder, checkpoint, parent, callback, group)
        loop = Loop([run], group, stop, began)
        trace = str(folder.trace) if config.profile and not group.rank else None
        setup = experiment.setup(mesh, group, stop, display.note, step)
        launching = _launching(run, folder, config, mesh, stop)
        with contextlib.nullcontext() if group.rank else launching:
            loop.start(lambda: experiment.runner(setup, mesh, trace), opened)
        if checkpoint and group.rank == 0:
            checkpoint.set_aside_newer(folder.checkpoints)

        def show() -> None:
            record, success = run.record, run.record.measures.get(SUCCESS)
            display.show(record.steps, record.episode_return, record.steps_per_second, success)

        loop.train(after_span=show, trace_folder=None if config.schedule == "hogwild" else trace)
        if failure := run.failure:
            cause = (
                str(failure) if isinstance(failure, InputError | RunError) else describe(failure)
            )
            raise RunError(
                f"{cause.rstrip('.')}. The run stopped, and its last good state, at step "
                f"{run.record.steps:,}, is saved in {folder.path}; see error.txt there."
            ) from failure
        return TrainResult(folder.path, run.summary)


def _prepare(config: RunConfig, group: Group) -> tuple[Experiment, Mesh]:
    """Make every check that needs no long work."""
    if config.schedule == "hogwild":
        require_other_processes_can_build(config)
    mesh = make_mesh(config.least_devices, group.size)
    group.connect(mesh)
    experiment = Experiment.build(config)
    # Ranks that were started by hand each find their own, and those of a clock differ.
    origins = tuple(group.announce(experiment.config.env.origins))
    if origins != experiment.config.env.origins:
        env = dataclasses.replace(config.env, origins=origins)
        experiment = Experiment.build(dataclasses.replace(config, env=env))
    experiment.require_room(mesh, group.ranks_here)
    return experiment, experiment.quickest_mesh(mesh)


@contextlib.contextmanager
def _launching(
    run: TrackedRun, folder: RunFolder, config: RunConfig, mesh: Mesh, stop: Stop
) -> Iterator[None]:
    """Record the launch that starts within. If it is refused, the folder is left as it was.

    The config is written first, so that a run that is killed while it compiles can be resumed, and
    keeps any new --steps.
    """
    undo = folder.configure(config)
    launch = launch_of(config, mesh.local_devices, run.record.steps, code_of(config))
    try:
        yield
    except (InputError, RunError) as error:
        if stop():  # The signal may have reached environment workers too.
            raise RunError(
                "stopped as the environments were starting; --resume goes on."
            ) from error
        undo()
        if isinstance(error, InputError):
            raise
        raise InputError(f"{error}.") from error  # Nothing has been trained or changed.
    run.record_launch(launch)
