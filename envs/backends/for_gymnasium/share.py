"""A worker process's share of a batch of environments. Run as a module, this is that process.

Nothing that a worker imports may import JAX, which would more than double its start-up and memory.
"""

import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import spawn
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import numpy as np
import optree
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import create_empty_array

from ...errors import InputError, RunError, describe
from ...processes import die_with_parent, survive_closed_output
from ...shared_memory import shared_arrays
from .global_generators import seed_global_generators

Build = Callable[..., gymnasium.Env]
Spaces = tuple[gymnasium.Space, gymnasium.Space]
"""Of one environment's observations and actions."""
Info = dict[str, np.ndarray]


class Arrays(NamedTuple):
    """A step's [env, ...] arrays, in the memory that workers share with their parent."""

    action: Any
    outcome: Any
    """The observation, the reward, and whether the episode was terminated or truncated."""

    @staticmethod
    def in_file(descriptor: int, spaces: Spaces, num_envs: int) -> "Arrays":
        observation, action = (create_empty_array(space, num_envs) for space in spaces)
        reward, flag = np.zeros(num_envs), np.zeros(num_envs, bool)
        like: Any = action, (observation, reward, flag, flag)
        arrays, tree = optree.tree_flatten(like)
        return Arrays._make(tree.unflatten(shared_arrays(descriptor, arrays)))


def in_this_process(builds: Sequence[Build]) -> SyncVectorEnv:
    """If one cannot be built, those before it are closed."""
    with contextlib.ExitStack() as on_failure:
        envs = [on_failure.enter_context(build()) for build in builds]
        vector = SyncVectorEnv([lambda env=env: env for env in envs])
        on_failure.pop_all()
    return vector


class Share:
    """What a parent can ask of its worker."""

    def __init__(self, memory: int, opened: contextlib.ExitStack) -> None:
        self._memory, self._opened = memory, opened

    def call(self, function: Callable[[], Any]) -> Any:
        return function()

    def open(
        self, builds: Sequence[Build], seed: int, spaces: Spaces, num_envs: int, own: slice
    ) -> None:
        seed_global_generators(seed)
        self._envs = self._opened.enter_context(contextlib.closing(in_this_process(builds)))
        self._envs.copy = False
        whole = Arrays.in_file(self._memory, spaces, num_envs)
        self._arrays = Arrays._make(optree.tree_map(lambda rows: rows[own], each) for each in whole)

    def reset(self, seeds: list[int] | None, which: np.ndarray) -> None:
        if which.any():
            options = None if which.all() else {"reset_mask": which}
            observation, _ = self._envs.reset(seed=seeds, options=options)  # pyright: ignore[reportArgumentType]
            optree.tree_map(np.copyto, self._arrays.outcome[0], observation)

    def step(self) -> Info:
        # A copy, as an environment may keep its action.
        result: Any = self._envs.step(optree.tree_map(np.copy, self._arrays.action))
        optree.tree_map(np.copyto, self._arrays.outcome, result[:-1])
        return result[-1]

    def set_attr(self, name: str, values: list[Any]) -> None:
        self._envs.set_attr(name, values)


def _serve(channel: int, memory: int, parent: int) -> None:
    """Answer each (method, arguments) with (result, error), until the parent hangs up."""
    die_with_parent(parent)
    survive_closed_output()
    os.set_inheritable(channel, False)  # Or a simulator would hide this process's death.
    with contextlib.ExitStack() as opened, contextlib.suppress(ConnectionError):
        connection, share = Connection(channel), Share(memory, opened)
        spawn.prepare(connection.recv())
        with contextlib.suppress(EOFError):
            while message := connection.recv_bytes():
                connection.send_bytes(pickle.dumps(_answer(share, message)))


def _answer(share: Share, message: bytes) -> tuple[Any, Exception | None]:
    try:
        method, arguments = cloudpickle.loads(message)
        return getattr(share, method)(*arguments), None
    except Exception as error:
        # A user's own exception may not survive the trip.
        plain = error if isinstance(error, InputError | RunError) else RuntimeError(describe(error))
        plain.add_note(f"In the worker: {traceback.format_exc()}")
        return None, plain


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
