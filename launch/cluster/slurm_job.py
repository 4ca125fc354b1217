"""Ranks as the tasks of a Slurm job, which submitit writes and submits."""

import json
import logging
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from ...envs import InputError, RunError
from .config import ClusterConfig
from .jobs import JobRequest, RankExit
from .slurm_task import read_exit

_WARNING_SECONDS = 90  # Before the time limit, to end an update and save.
_QUERY_SECONDS = 5
_log = logging.getLogger("shoal")


class _Executor(submitit.SlurmExecutor):
    """Runs a command. submitit's own way to start a task is to load a pickle from its folder."""

    def __init__(self, request: JobRequest, config: ClusterConfig) -> None:
        # Slurm reads % and \ in the name of a log file as its own.
        if re.search(r"[%\\\x00-\x1f]", request.logs):
            raise InputError(
                "Slurm cannot log to a folder with %, \\ or a line break in its path. "
                "Choose another --out."
            )
        super().__init__(Path(request.logs) / "slurm")
        self.update_parameters(
            job_name="shoal",
            partition=None if config.partition == "auto" else config.partition,
            time=config.minutes,
            nodes=config.nodes or None,
            cpus_per_task=config.cores,
            signal_delay_s=_WARNING_SECONDS,
            stderr_to_stdout=True,
            # srun does not inherit the cores of each task in every version of Slurm.
            srun_args=["--kill-on-bad-exit=1", f"--cpus-per-task={config.cores}"],
            additional_parameters={"ntasks": request.size, "requeue": True}
            | ({"gpus_per_task": config.gpus} if config.gpus else {}),
        )
        task = json.dumps({"request": request, "requeues": config.requeues})
        self._command = shlex.join([sys.executable, "-P", "-m", f"{__package__}.slurm_task", task])

    @classmethod
    def affinity(cls) -> int:
        return 1  # A job can be written where there is no Slurm.

    def script(self) -> str:
        return self._make_submission_file_text(self._command, "")

    def start(self) -> str:
        self.folder.mkdir(exist_ok=True)
        return self._submit_command(self._command).job_id

    def _num_tasks(self) -> int:
        return 1


def job_script(request: JobRequest, config: ClusterConfig) -> str:
    return _Executor(request, config).script()


class SlurmJob:
    """It goes on, requeues included, if the launcher is killed."""

    def __init__(self, request: JobRequest, config: ClusterConfig) -> None:
        if not shutil.which("sbatch"):
            raise InputError(
                "--cluster=slurm, but there is no sbatch here. "
                "Run this on a login node, or see the job with --dry_run."
            )
        try:
            self._id = _Executor(request, config).start()
        except (FailedJobError, FailedSubmissionError) as error:
            reason = str(error).strip().splitlines()[-1].removeprefix("sbatch: error: ")
            raise InputError(
                f"Slurm refused the job: {reason}. Check the cluster settings against `sinfo`."
            ) from error
        self._logs, self._state, self._next_query = request.logs, "SUBMITTED", 0.0
        _log.info("submitted Slurm job %s", self._id)

    def poll(self) -> RankExit | None:
        if time.monotonic() >= self._next_query:
            self._query()
        if self._state:
            return None
        if rank_exit := read_exit(self._logs, self._id):
            return rank_exit
        raise RunError(
            f"Slurm ended job {self._id} before any rank did; see `scontrol show job {self._id}` "
            f"and {self._logs}. --resume goes on from the last checkpoint."
        )

    def interrupt(self) -> None:
        self._query()
        # A plain scancel would leave only KillWait's seconds to end the update.
        _slurm("scancel", *["--signal=TERM"] * (self._state == "RUNNING"), self._id)

    def close(self) -> None:
        if self._state:
            _slurm("scancel", self._id)

    def _query(self) -> None:
        # submitit asks sacct, which needs an accounting database.
        answer = _slurm("squeue", "--noheader", "--format=%T", f"--jobs={self._id}")
        if answer.returncode == 0 or "Invalid job id" in answer.stderr:
            before, self._state = self._state, answer.stdout.strip()
            if self._state == "PENDING" and before not in ("PENDING", "SUBMITTED"):
                _log.info("Slurm job %s was requeued, and will go on from its save", self._id)
        self._next_query = time.monotonic() + _QUERY_SECONDS


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, start_new_session=True)
