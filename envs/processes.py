"""What every process of Shoal's needs, whether it runs a command or only an environment."""

import contextlib
import ctypes
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
"""Set to 1, these keep a child's numerical libraries from each starting a thread for every core."""
_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    """On Linux, be killed when the parent thread ends. That holds even when stuck outside Python.

    `parent` is the id of the process that started this one, in case it has already gone.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


@contextlib.contextmanager
def without_preempting() -> Iterator[None]:
    """What is started within, on Linux, waits its turn for a busy core when it is woken."""
    changed = False
    with contextlib.suppress(AttributeError, OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            changed = True
    try:
        yield
    finally:
        if changed:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class _DroppingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def survive_closed_output() -> None:
    """From now on, drop what is printed to a terminal or a pipe that has gone, and do not raise."""
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.flush()
            file = io.BufferedWriter(_DroppingFile(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, text)


def keep_apart(pids: Sequence[int]) -> None:
    """Divide this thread's CPUs among these processes, if there are enough for one each.

    Linux would often run those that one thread wakes together on that thread's core, in turn.
    """
    if sys.platform == "linux" and len(pids) <= len(cpus := sorted(os.sched_getaffinity(0))):
        for index, pid in enumerate(pids):
            os.sched_setaffinity(pid, cpus[index :: len(pids)])
