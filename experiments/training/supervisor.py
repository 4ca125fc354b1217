"""The launcher's side of a run in several processes: start the ranks, follow them, and restart."""

import contextlib
import json
import logging
import time
from collections.abc import Callable
from typing import Any

import jax

from ...configs import RunConfig, to_yaml
from ...envs import SUCCESS, InputError, RunError
from ...launch import Stop
from ...launch.cluster import Job, JobRequest, RankExit, Share, log_path
from ...launch.machine import describe_status, gpus_of_ranks, usable_gpus
from ..distributed.delegation import Output, cluster_share, job_request, launcher, slurm_script
from ..distributed.demand import process_demand
from ..experiment import Experiment, require_other_processes_can_build
from ..runs.checkpoints import to_resume
from ..runs.files import stage, write_atomically
from ..runs.folder import RunFolder
from ..runs.metrics import Callback, Follower, Row
from ..runs.writer import CANNOT_WRITE, explaining_failed_run_writes
from .announcement import announcement
from .parent import Parent
from .progress import ProgressDisplay
from .request import Request, summary_if_finished

_POLL_SECONDS = 0.2
_log = logging.getLogger("shoal")


def supervise(
    request: Request, config: RunConfig, quiet: bool, callback: Callback, stop: Stop
) -> tuple[RunFolder, dict[str, Any]]:
    """Set the folder up, and have every rank resume the run in it. Returns its summary too."""
    experiment = Experiment.build(config)  # Mistakes are better found before any wait in a queue.
    parent = Parent.of(experiment) if request.resume is None else None
    config = parent.pin(experiment.config) if parent else experiment.config
    require_other_processes_can_build(config)
    if config.cluster.name == "local":
        gpus_of_ranks(len(usable_gpus()), config.processes, config.least_devices)
    folder = request.folder(config)
    with request.writing_in(folder, experiment):
        if summary := summary_if_finished(folder, config, to_resume(folder)):
            return folder, summary
        undo = folder.configure(config)
        folder.logs.mkdir(exist_ok=True)
        launches = folder.manifest.read_bytes()

    display = ProgressDisplay(config.steps, quiet)
    is_local = config.cluster.name == "local"
    each = jax.local_devices()[:1] * config.least_devices if is_local else []
    display.note(announcement(experiment, each))
    with folder.followed(), explaining_failed_run_writes(folder), display:

        def see(row: Row) -> object:
            display.show(
                row["step"], row["episode_return"], row["steps_per_second"], row.get(SUCCESS)
            )
            return callback(row)

        rows = Follower(folder, see)
        restarts, launch = 0, None
        while True:
            try:
                launch = launch or launcher(config.cluster, _share(config), stop)
                cause = _attempt(launch, folder, config.processes, rows, stop)
            except InputError:
                if folder.manifest.read_bytes() == launches:  # No rank has begun to train.
                    undo()
                raise
            if cause is None:
                return folder, json.loads(folder.summary.read_bytes())
            if CANNOT_WRITE in cause:  # It says all that there is to say, and would come again.
                raise RunError(cause[cause.index(CANNOT_WRITE) :])
            stage(folder.error, cause).unlink()  # A rank cannot say that its log's disk is full.
            if stop() or restarts == config.cluster.restarts:
                write_atomically(folder.error, f"{cause}\n")
                why = "It was stopping" if stop() else f"It was restarted {restarts} time(s)"
                raise RunError(
                    f"{cause}. {why}; see {folder.logs}. --resume goes on from the last checkpoint."
                )
            note = "%s; restarting from the last checkpoint, for time %d of at most %d"
            restarts += 1
            _log.warning(note, cause, restarts, config.cluster.restarts)


def dry_run(request: Request) -> str:
    """The config that a request would train with, after its Slurm job if it has one."""
    config = request.resolve()
    if config.cluster.name != "slurm":
        return to_yaml(config).rstrip()
    named = request.resume or request.out
    folder = RunFolder.first_free(config) if named is None else RunFolder(named)
    script = slurm_script(_job_request(folder, config.processes), config.cluster, _share(config))
    return "\n".join(
        [script, "# config.yaml:", *(f"#   {line}" for line in to_yaml(config).splitlines())]
    )


def _share(config: RunConfig) -> Share:
    return cluster_share(config.cluster, process_demand(config), config.processes)


def _job_request(folder: RunFolder, size: int) -> JobRequest:
    command = ["train", f"--resume={folder.path.absolute()}", "--quiet"]
    return job_request(command, size, folder.logs)


def _attempt(
    launch: Callable[[JobRequest], Job], folder: RunFolder, size: int, rows: Follower, stop: Stop
) -> str | None:
    """Run one job to its end. Returns why it failed, or raises if a rank refused its input."""
    outputs, interrupted = [Output(log_path(folder.logs, rank)) for rank in range(size)], False
    with contextlib.closing(launch(_job_request(folder, size))) as job:
        rank_exit = None
        while rank_exit is None:
            time.sleep(_POLL_SECONDS)
            if stop() and not interrupted:
                job.interrupt()
                interrupted = True
            rank_exit = job.poll()
            rows.catch_up()
    if not rank_exit.failed:
        return None
    cause = _cause(rank_exit, outputs[rank_exit.rank])
    if rank_exit.status == 2:
        raise InputError(cause)
    return cause if CANNOT_WRITE in cause else cause.rstrip(".")


def _cause(rank_exit: RankExit, output: Output) -> str:
    """What the rank said as it ended, or else how it ended."""
    if rank_exit.status is None:
        return f"rank {rank_exit.rank} was lost, with its node or its worker"
    return (
        output.last_error()
        or f"rank {rank_exit.rank} ended with {describe_status(rank_exit.status)}"
    )
