"""Short-lived processes on chosen cores."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from ....envs import InputError
from ....launch.cluster import LAUNCHER_VARIABLE
from ....launch.machine import end_session, on_cores


@contextlib.contextmanager
def pinned(arguments: list[str], cores: list[int], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """`python ARGUMENTS` on these cores. On leaving, it and all that it started have ended."""
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("scale pins its trials to cores, which only Linux allows. Run it there.")
    with log.open("ab") as output, on_cores(cores):
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | {LAUNCHER_VARIABLE: str(os.getpid())},
            start_new_session=True,
        )
    try:
        yield process
    finally:
        family = _family(process)[1:]
        end_session(process)
        deadline = time.monotonic() + 5
        while any(map(_is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        leader = psutil.Process(process.pid)
        return [leader, *leader.children(recursive=True)]
    return []


def _is_alive(member: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return member.status() != psutil.STATUS_ZOMBIE
    return False


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """Used so far by a process and its descendants."""
    return _total(process, lambda member: sum(member.cpu_times()[:2]))


def resident_bytes(process: subprocess.Popen[bytes]) -> int:
    """Held by a process and its descendants."""
    return int(_total(process, lambda member: member.memory_info().rss))


def _total(process: subprocess.Popen[bytes], amount: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for member in _family(process):
        with contextlib.suppress(psutil.Error):
            total += amount(member)
    return total


def signal_all(process: subprocess.Popen[bytes], number: int) -> None:
    """Signal a process and its descendants, unless it has ended."""
    for member in _family(process) if process.returncode is None else ():
        with contextlib.suppress(psutil.Error):
            member.send_signal(number)
