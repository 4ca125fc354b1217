"""What each task of a Slurm job runs: it holds one rank, and requeues the job at its time limit."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from .addresses import LOOPBACK
from .jobs import Ending, Orders, RankProcess, first_cause

_FIRST_PORT, _PORTS = 20_000, 10_000  # Below those that Linux hands out by itself.


def read_ending(logs: str, job: str) -> Ending | None:
    """How the last start of a job ended, from what its tasks have written."""
    names = [path.name.split(".") for path in (Path(logs) / "slurm").glob(f"{job}.*.ended")]
    starts = [(int(start), Ending(int(rank), int(status))) for _, start, rank, status, _ in names]
    endings = [ending for start, ending in starts if start == max(starts)[0]]
    failed = [ending for ending in endings if ending.failed]
    return first_cause(failed) if failed else min(endings, default=None)


def _hold(orders: Orders, requeues: int) -> Ending:
    import submitit

    task, start = submitit.JobEnvironment(), int(os.environ.get("SLURM_RESTART_COUNT", 0))
    host = task.hostnames[0] if task.num_nodes > 1 else LOOPBACK
    port = _FIRST_PORT + int(task.job_id) % _PORTS
    warning = signal.Signals[f"SIG{task.USR_SIG}"]
    signal.signal(warning, signal.SIG_IGN)  # The rank inherits this, as Slurm may signal it too.
    heard: list[int] = []
    with contextlib.closing(RankProcess(orders, task.global_rank, f"{host}:{port}")) as rank:

        def pass_on(number: int, _: object) -> None:
            heard.append(number)
            rank.interrupt()

        for number in (warning, signal.SIGTERM):
            signal.signal(number, pass_on)
        while (status := rank.status()) is None:
            time.sleep(0.1)
    ending = Ending(task.global_rank, status)
    if ending.failed or ending.rank == 0:
        Path(orders.logs, "slurm", f"{task.job_id}.{start}.{ending.rank}.{status}.ended").touch()
    if warning in heard and ending == (0, 128 + signal.SIGTERM) and start < requeues:
        subprocess.run(["scontrol", "requeue", task.job_id], check=True)
    return ending


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    sys.exit(_hold(Orders(*given["orders"]), given["requeues"]).failed)
