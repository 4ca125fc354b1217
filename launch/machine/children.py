"""Ending a child process, and saying how one ended. Nothing here imports JAX."""

import contextlib
import os
import signal
import subprocess


def end_session(leader: subprocess.Popen[bytes]) -> None:
    """Kill a process that has a session of its own, and end all that it has started."""
    leader.kill()
    # multiprocessing's resource tracker ignores SIGTERM, so it lives to remove its semaphores.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGTERM)
    leader.wait()


def describe_status(status: int) -> str:
    """An exit status as `subprocess` gives it, in words."""
    return f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
