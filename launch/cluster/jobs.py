"""What every launcher does: run one command for each rank, and say how the ranks ended."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from ..machine.children import end_session

LAUNCHER_VARIABLE = "SHOAL_LAUNCHER_PID"
_SAVED = (0, *(128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)))


class Orders(NamedTuple):
    """Each rank runs `python ARGUMENTS --coordinator=... --rank=...`."""

    arguments: list[str]
    size: int
    logs: str
    """A folder that all machines see."""
    directory: str
    seated: bool = True
    """Without it, the process is alone, and gets neither flag."""


class Ending(NamedTuple):
    """Of the first rank to fail, or else of rank 0."""

    rank: int
    status: int | None
    """None if the engine lost the rank."""

    @property
    def failed(self) -> bool:
        return self.status not in _SAVED


class Job(Protocol):
    def poll(self) -> Ending | None:
        """How the job ended, once a rank has failed or all have saved."""
        ...

    def interrupt(self) -> None:
        """Have the ranks save and stop."""
        ...

    def close(self) -> None:
        """End whatever is left of it."""
        ...


def log_path(logs: str | Path, rank: int) -> Path:
    return Path(logs) / f"rank-{rank}.log"


class RankProcess:
    """In a session of its own, so that Ctrl-C is for the launcher."""

    def __init__(
        self,
        orders: Orders,
        rank: int,
        coordinator: str,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        seat = [f"--coordinator={coordinator}", f"--rank={rank}"] * orders.seated
        with log_path(orders.logs, rank).open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, *orders.arguments, *seat],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=orders.directory if Path(orders.directory).is_dir() else None,
                env={**os.environ, **(variables or {}), LAUNCHER_VARIABLE: str(os.getpid())},
                start_new_session=True,
            )

    def status(self) -> int | None:
        return self._process.poll()

    def interrupt(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        end_session(self._process)


def ending_of(statuses: Sequence[int | None]) -> Ending | None:
    """`Job.poll`, from the exit status of each rank that has one."""
    ended = [Ending(rank, status) for rank, status in enumerate(statuses) if status is not None]
    if failed := [ending for ending in ended if ending.failed]:
        return first_cause(failed)
    return ended[0] if len(ended) == len(statuses) else None


def first_cause(failed: Sequence[Ending]) -> Ending:
    # JAX aborts the other ranks when rank 0 dies.
    return min(failed, key=lambda ending: (ending.status == -signal.SIGABRT, ending.rank))
