"""Starting a worker process, talking to it in lines of JSON, and making sure that it ends.

Nothing here imports JAX, and nothing is pickled.
"""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ...envs import (
    THREAD_LIMITS,
    InputError,
    RunError,
    describe,
    die_with_parent,
    survive_closed_output,
)
from ..machine.children import end_session

Message = dict[str, Any]
GRACE_SECONDS = 2.0


class _Connection:
    """One end of the socket between a worker and its parent."""

    def __init__(self, end: socket.socket) -> None:
        self._socket, self._lock = end, threading.Lock()

    def send(self, message: Message) -> None:
        # The reader finds out that the other end has gone.
        with self._lock, contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self) -> Iterator[Message]:
        with contextlib.suppress(OSError), self._socket.makefile("rb") as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


class WorkerProcess(_Connection):
    """The parent's handle on a worker, which runs as `python -m module` and calls `serve`."""

    def __init__(
        self, module: str, instructions: Message, memory: int, variables: dict[str, str]
    ) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs:
            # In a session of its own: Ctrl-C is for the parent, which saves and then ends workers.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                env=dict.fromkeys(THREAD_LIMITS, "1") | os.environ | variables,
                pass_fds=(theirs.fileno(), memory),
                start_new_session=True,
            )
        self.send(instructions | {"memory": memory, "path": sys.path})
        self.ready = False
        self.error: Message = {}
        self.heartbeat: int | None = None
        self.silent_seconds = 0.0

    def forward_messages(self, inbox: queue.SimpleQueue[tuple[int, Message]], number: int) -> None:
        """Pass on each of its messages, and last `{"ended": status}`."""
        for message in self._receive():
            inbox.put((number, message))
        inbox.put((number, {"ended": self._process.wait()}))

    def ask_to_exit(self) -> None:
        """Ask the worker to close its environments and exit."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        self._process.kill()

    def end(self, deadline: float = 0.0) -> None:
        """Wait until `deadline` for it to exit. Then kill it, and end all that it has started."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        end_session(self._process)
        self._socket.close()


class Parent(_Connection):
    """A worker's connection to its parent. The first message holds its `instructions`."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        super().__init__(socket.socket(fileno=descriptor))
        self._go, self.gone = threading.Event(), threading.Event()
        self._messages = self._receive()
        self.instructions = next(self._messages, None) or sys.exit()

    def wait_for_start(self) -> None:
        self.send({"ready": True})
        self._go.wait()

    def watch(self) -> None:
        """Wait for the start. Once the parent has gone, end this worker and its children."""
        for _ in self._messages:
            self._go.set()
        self.gone.set()
        self._go.set()
        time.sleep(GRACE_SECONDS)
        os.killpg(0, signal.SIGTERM)
        os._exit(1)


def serve(work: Callable[[Parent], None]) -> None:
    """Be a worker: keep to any core given, end with the parent, and report how `work` ends."""
    die_with_parent(int(sys.argv[2]))
    survive_closed_output()
    parent = Parent(int(sys.argv[1]))
    if cores := parent.instructions["cores"]:
        os.sched_setaffinity(0, cores)
    sys.path[:] = parent.instructions["path"]
    threading.Thread(target=parent.watch, daemon=True).start()
    try:
        work(parent)
    except BaseException as error:
        cause = str(error) if isinstance(error, InputError | RunError) else describe(error)
        parent.send({"error": cause, "traceback": traceback.format_exc()})
        sys.exit(1)
