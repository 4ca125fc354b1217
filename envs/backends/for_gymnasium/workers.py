"""Worker processes, each of which steps a share of a batch of Gymnasium's environments.

Gymnasium's `AsyncVectorEnv` can only have a process for every environment. These workers are new
Python processes, as a fork after JAX has started can deadlock. Arrays cross in shared memory. Code
crosses by cloudpickle, on sockets that no one else holds.
"""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import Pipe, spawn
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import optree

from ...errors import RunError
from ...processes import THREAD_LIMITS, keep_apart, without_preempting
from ...shared_memory import nameless_file
from . import share
from .share import Arrays, Build, Info, Spaces

T = TypeVar("T")
_STEP = cloudpickle.dumps(("step", ()))
_SECONDS_TO_CLOSE = 2.0  # For each of a worker's environments.
_IN_A_WORKER = "SHOAL_ENV_WORKER"


class Workers:
    """The part of Gymnasium's vector interface that `VectorBatch` uses.

    On Linux the workers are killed when the thread that started them ends.
    """

    def __init__(self, count: int, import_script: bool = False) -> None:
        """With `import_script`, each first imports the user's script, as multiprocessing would."""
        if _IN_A_WORKER in os.environ:
            raise RunError("a script that calls Shoal needs `if __name__ == '__main__':`")
        self._preparation: dict[str, Any] = {"sys_path": sys.path, "sys_argv": sys.argv}
        if import_script:
            self._preparation = spawn.get_preparation_data("shoal-worker")
            del self._preparation["authkey"]
        self._memory, self._connections, self._processes = nameless_file(), [], []
        self.num_envs = 0
        try:
            for _ in range(count):
                self._start()
            keep_apart([process.pid for process in self._processes])
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[[], T]) -> list[T]:
        """What a function gives in each worker."""
        return self._ask("call", [(function,)] * len(self._processes))

    def open(self, builds: Sequence[Build], seeds: Sequence[int], spaces: Spaces) -> None:
        """Build the environments. Each worker's first seed is also for its global generators."""
        self.num_envs, self.single_action_space, count = (
            len(builds),
            spaces[1],
            len(self._processes),
        )
        edges = (index * self.num_envs // count for index in range(count + 1))
        self._shares = list(itertools.starmap(slice, itertools.pairwise(edges)))
        self._arrays = Arrays.in_file(self._memory.fileno(), spaces, self.num_envs)
        whole = spaces, self.num_envs
        self._ask(
            "open", [(builds[own], int(seeds[own.start]), *whole, own) for own in self._shares]
        )

    def reset(self, seed: list[int] | None, options: Info | None = None) -> tuple[Any, Info]:
        which = options["reset_mask"] if options else np.ones(self.num_envs, bool)
        self._ask("reset", [(seed and seed[own], which[own]) for own in self._shares])
        return optree.tree_map(np.copy, self._arrays.outcome[0]), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        optree.tree_map(np.copyto, self._arrays.action, action)
        infos, info = self._exchange([_STEP] * len(self._shares)), {}
        for own, of_share in zip(self._shares, infos, strict=True):
            for key, values in of_share.items():
                info.setdefault(key, np.zeros(self.num_envs, values.dtype))[own] = values
        return *optree.tree_map(np.copy, self._arrays.outcome), info

    def set_attr(self, name: str, values: list[Any]) -> None:
        self._ask("set_attr", [(name, values[own]) for own in self._shares])

    def close(self) -> None:
        """An idle worker closes its environments. A stuck one is killed, with its simulators."""
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.send_bytes(b"")
        each = 1 + self.num_envs // max(len(self._processes), 1)
        deadline = time.monotonic() + each * _SECONDS_TO_CLOSE
        for process in self._processes:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        for opened in (*self._connections, self._memory):
            opened.close()

    def _start(self) -> None:
        ours, theirs = Pipe()
        self._connections.append(ours)
        with theirs, without_preempting():  # So that this thread can go on to wake the others.
            descriptors = theirs.fileno(), self._memory.fileno()
            arguments = map(str, (*descriptors, os.getpid()))
            # In a session of its own: Ctrl-C is for the parent, which saves and then closes it.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", share.__name__, *arguments],
                stdin=subprocess.DEVNULL,
                env=dict.fromkeys((*THREAD_LIMITS, _IN_A_WORKER), "1") | os.environ,
                pass_fds=descriptors,
                start_new_session=True,
            )
            self._processes.append(process)
            ours.send(self._preparation)

    def _ask(self, method: str, of_each: Iterable[tuple[Any, ...]]) -> list[Any]:
        return self._exchange([cloudpickle.dumps((method, arguments)) for arguments in of_each])

    def _exchange(self, messages: Sequence[bytes]) -> list[Any]:
        for connection, message in zip(self._connections, messages, strict=True):
            connection.send_bytes(message)
        answers = [connection.recv() for connection in self._connections]
        for _, error in answers:
            if error:
                raise error
        return [result for result, _ in answers]
