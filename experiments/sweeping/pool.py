"""Handing trials to other processes: pinned ones on this machine, or a cluster's jobs."""

import collections
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from ...envs import RunError
from ...launch import Stop
from ...launch.cluster import Job, JobRequest, RankExit, RankProcess, exit_of, log_path
from ...launch.machine import Slot, describe_status, on_cores
from ..distributed.delegation import Output, job_request
from ..runs.metrics import Follower
from .folder import SweepFolder, Trial
from .watching import Watch

_POLL_SECONDS = 0.2
Launch = Callable[[JobRequest, int], Job]
"""(what to run, which of the slots is free) -> the job"""


class PinnedJob:
    """One process on some of this machine's cores and, if it is given any, GPUs."""

    def __init__(self, job: JobRequest, slot: Slot) -> None:
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(slot.gpus)} if slot.gpus else {}
        with on_cores(slot.cores):
            self._process = RankProcess(job, 0, "", variables)
        self.interrupt, self.close = self._process.interrupt, self._process.close

    def poll(self) -> RankExit | None:
        return exit_of([self._process.status()])


class _Running(NamedTuple):
    job: Job
    trials: list[Trial]
    followers: list[Follower]
    output: Output


def run_elsewhere(
    folder: SweepFolder,
    tasks: list[list[Trial]],
    slots: int,
    launch: Launch,
    watch: Watch,
    stop: Stop,
) -> None:
    """Each task is a job, which runs `shoal sweep --only` on its trials."""
    waiting, interrupted = collections.deque(tasks), False
    running: dict[int, _Running] = {}
    try:
        while running or (waiting and not stop()):
            for slot in range(slots):
                if slot not in running and waiting and not stop():
                    running[slot] = _start(folder, waiting.popleft(), slot, launch, watch)
            time.sleep(_POLL_SECONDS)
            if stop() and not interrupted:
                interrupted = True
                for task in running.values():
                    task.job.interrupt()
            for slot, task in list(running.items()):
                if _has_ended(task, watch, stop):
                    del running[slot]
    finally:
        with contextlib.ExitStack() as each:
            for task in running.values():
                each.callback(task.job.close)


def _start(
    folder: SweepFolder, trials: list[Trial], slot: int, launch: Launch, watch: Watch
) -> _Running:
    logs = (folder.logs / trials[0].name).absolute()
    logs.mkdir(parents=True, exist_ok=True)
    only = ",".join(str(trial.number) for trial in trials)
    command = ["sweep", f"--resume={folder.path.absolute()}", f"--only={only}", "--quiet"]
    job = job_request(command, 1, logs, in_group=False)
    followers = [Follower(trial.folder, watch.rows(trial)) for trial in trials]
    output = Output(log_path(logs, 0))
    return _Running(launch(job, slot), trials, followers, output)


def _has_ended(task: _Running, watch: Watch, stop: Stop) -> bool:
    """Pass on a job's new rows. If it has died, mark the trials that it had not finished."""
    try:
        rank_exit, cause = task.job.poll(), None
    except RunError as error:
        rank_exit, cause = RankExit(0, None), str(error)
    for follower in task.followers:
        follower.catch_up()
    if rank_exit is None:
        return False
    task.job.close()
    if rank_exit.failed and not stop():
        how = (
            "was lost"
            if rank_exit.status is None
            else f"ended with {describe_status(rank_exit.status)}"
        )
        cause = cause or task.output.last_error() or f"its process {how}; see {task.output.log}"
        for trial in task.trials:
            if not trial.finished:
                trial.fail(cause)
    for trial in task.trials:
        watch.ended(trial)
    return True
