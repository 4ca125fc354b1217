"""Processes that an environment starts, such as VizDoom's games, do not outlive a killed run."""

import contextlib
import subprocess
from collections.abc import Callable, Iterator
from typing import TypeVar

import psutil

T = TypeVar("T")
# `read` fails if the pipe closes without a line, as it does when this process is killed.
_GUARD = 'read -r line || kill -KILL "$@"'


@contextlib.contextmanager
def guarding_new_processes(start: Callable[[], T]) -> Iterator[T]:
    """Call `start`. The processes that it leaves are killed if this one dies within the block."""
    before = set(psutil.Process().children(recursive=True))
    started = start()
    new = set(psutil.Process().children(recursive=True)) - before
    if not (ids := [str(process.pid) for process in new if not _cleans_up(process)]):
        yield started
        return
    command, quiet = ["sh", "-c", _GUARD, "shoal-guard", *ids], subprocess.DEVNULL
    guard = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield started
    finally:
        guard.communicate(b"\n")


def _cleans_up(process: psutil.Process) -> bool:
    """Another guard, or the tracker with which Python frees a dead process's shared memory."""
    try:
        words = " ".join(process.cmdline())
    except psutil.Error:
        return True
    return "shoal-guard" in words or "multiprocessing.resource_tracker" in words
