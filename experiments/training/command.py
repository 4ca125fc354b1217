"""`train`: start a run, or resume one."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jax.sharding import Mesh

from ...configs import RunConfig
from ...envs import InputError, RunError
from ...launch.cluster.group import Group
from ...launch.mesh import make_mesh, share_gpus
from ...launch.rollouts.records import Stop
from ..distributed.membership import RankLog, as_rank
from ..distributed.supervisor import supervise
from ..experiment import Experiment, require_other_processes_can_build
from ..runs.checkpoints import Checkpoint
from ..runs.folder import RunFolder
from ..runs.metrics import Callback, Row, read_rows
from ..runs.snapshot import Snapshot
from .callbacks import Guard
from .loop import Loop
from .progress import ProgressDisplay
from .request import Request, resumed_from, summary_if_finished
from .signals import StopRequest


class TrainResult(NamedTuple):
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
    `network` may be a Flax module. `callback` gets each row that is logged.

    Ctrl-C and SIGTERM save the run, and then have their usual effect.

    With `coordinator`, this process is one rank of the run. It must not have used JAX yet, and
    a fault in any rank ends it.

    Raises:
        InputError: A setting or file is wrong. Nothing has been changed.
        RunError: The run failed. Its last good state, or a group's last checkpoint, is saved.
    """
    began, request = time.monotonic(), Request(settings, out, config, preset, resume)
    with StopRequest(pass_on=True) as signalled, Guard(callback, signalled) as guard:
        if coordinator is None and rank is None:
            return fulfil(request, quiet, guard.call, guard.stop)
        with as_rank(request, coordinator, rank, guard.stop) as (resolved, group):
            return _run(request, resolved, group, quiet, guard.call, guard.stop, began)


def fulfil(request: Request, quiet: bool, callback: Callback, stop: Stop) -> TrainResult:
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
    folder = RunFolder(group.announce(None if group.rank else str(request.folder(config).path)))
    if group.rank and (request.resume or request.out):
        folder = request.folder(config)
    with contextlib.ExitStack() as opened:
        if group.rank == 0:
            opened.enter_context(folder.locked())
            if request.resume is None:
                folder.require_unused()
        checkpoint = None if request.resume is None else resumed_from(folder, config)
        step = checkpoint.record.steps if checkpoint else 0
        group.require_same({"the checkpoint's step": step}, "All ranks must see one run folder.")
        if group.size == 1 and (summary := summary_if_finished(folder, config, checkpoint)):
            return TrainResult(folder.path, summary)

        loop = Loop(experiment, mesh, group, folder, stop, began)
        opened.callback(loop.close)
        log = opened.enter_context(RankLog(folder, group))
        display = ProgressDisplay(config.steps, quiet or group.rank > 0, log.write)
        opened.enter_context(display)
        if group.rank:
            snapshot = loop.start(checkpoint)
        elif request.resume is None:
            folder.record_launch(config, None)
            snapshot = _begin(loop, None, stop, undo=folder.withdraw)
        else:
            snapshot = _resume(loop, checkpoint, folder, config, stop)
        return TrainResult(folder.path, loop.run(snapshot, display, callback))


def _prepare(config: RunConfig, group: Group) -> tuple[Experiment, Mesh]:
    """Make every check that needs no long work."""
    if config.schedule == "hogwild":
        share_gpus()
        require_other_processes_can_build(config)
    mesh = make_mesh(config.devices, group.size)
    group.connect(mesh)
    experiment = Experiment.build(config)
    experiment.require_room(mesh)
    return experiment, mesh


def _begin(
    loop: Loop, checkpoint: Checkpoint | None, stop: Stop, undo: Callable[[], None]
) -> Snapshot:
    """Start the loop. If it is refused, leave the folder as it was."""
    try:
        return loop.start(checkpoint)
    except (InputError, RunError) as error:
        if stop():  # The signal may have reached environment workers too.
            raise RunError(
                "stopped as the environments were starting; --resume goes on."
            ) from error
        undo()
        raise


def _resume(
    loop: Loop, checkpoint: Checkpoint | None, folder: RunFolder, config: RunConfig, stop: Stop
) -> Snapshot:
    # Written before compiling, so that a kill cannot lose a longer --steps.
    snapshot = _begin(loop, checkpoint, stop, undo=folder.reconfigure(config))
    folder.record_launch(config, checkpoint.record.steps if checkpoint else 0)
    if checkpoint:
        checkpoint.set_aside_newer()
    return snapshot
