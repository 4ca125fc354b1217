"""A process for each Gymnasium environment."""

import atexit
import contextlib
import functools
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence

# `util` comes first so that its exit hook, which waits for workers, runs after they are closed.
from multiprocessing import current_process, resource_tracker, util  # noqa: F401
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv

from ...errors import InputError, RunError, describe
from ...processes import THREAD_LIMITS, die_with_parent, survive_closed_output

Build = Callable[[], gymnasium.Env]
Spaces = tuple[gymnasium.Space, gymnasium.Space]
"""Of one environment's observations and actions."""


class _InWorker(gymnasium.Env):
    """Builds the environment when it is first used, where an error can be sent to the parent.

    Gymnasium also makes one of these in the parent, to see its spaces. That one builds nothing.
    """

    def __init__(self, build: Build, spaces: Spaces, parent: int) -> None:
        if os.getpid() != parent:
            die_with_parent(parent)
            survive_closed_output()
        self.observation_space, self.action_space = spaces
        self._build = build
        self._env: Any = None

    def reset(self, **options: Any) -> Any:
        with _plain_errors():
            return self._built().reset(**options)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        with _plain_errors():
            return self._built().set_wrapper_attr(name, value)

    def _built(self) -> gymnasium.Env:
        self._env = self._build() if self._env is None else self._env
        return self._env

    def step(self, action: Any) -> Any:
        with _plain_errors():
            return self._env.step(action)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise only what can be sent to the parent, which a user's own exception may not be."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        raise RuntimeError(describe(error)) from error


class _Workers(AsyncVectorEnv):
    """Leaves a worker's error to the caller, without printing its traceback first."""

    def __init__(self, builders: Sequence[Build], spaces: Spaces) -> None:
        self.processes, self.parent_pipes = [], []
        # Workers are not daemons, which could not start simulators of their own. They are
        # spawned, as a fork after JAX has started can deadlock.
        atexit.register(self.close)
        try:
            guarded = [
                functools.partial(_InWorker, build, spaces, os.getpid()) for build in builders
            ]
            super().__init__(guarded, context="spawn", daemon=False)
        except BaseException:
            self.close()
            raise

    def _raise_if_errors(self, successes: Any) -> None:
        if not all(successes):
            _, _, error, trace = self.error_queue.get(timeout=10)
            error.add_note(f"In the worker: {trace}")
            raise error

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        atexit.unregister(self.close)
        for pipe in self.parent_pipes:
            # An idle worker gets to close its environment; a stuck one is ended below.
            with contextlib.suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + 2
        for process, pipe in zip(self.processes, self.parent_pipes, strict=True):
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()
            pipe.close()


def spawn_workers(builders: Sequence[Build], spaces: Spaces) -> AsyncVectorEnv:
    """Start workers that ignore Ctrl-C and, unless the user has said otherwise, use one thread.

    On Linux they are killed when the calling thread ends, so that none outlives this process.
    """
    # Children inherit the signal mask. Ctrl-C and SIGHUP reach the whole process group, and it is
    # the parent that must save and then close them. Starting the tracker unblocks SIGINT.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    unset = [name for name in THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "1"))
    # A pool's workers may have no children, lest those outlive them. These do not.
    process = current_process()
    was_daemon, process.daemon = process.daemon, False
    try:
        return _Workers(builders, spaces)
    except (EOFError, ConnectionError) as error:
        raise RuntimeError(
            "a worker died as it began; see its error above, or try env.subprocesses=never. "
            "A script that calls Shoal needs `if __name__ == '__main__':`"
        ) from error
    finally:
        process.daemon = was_daemon
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for name in unset:
            del os.environ[name]
