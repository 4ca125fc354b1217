"""The memory that a run's processes share.

It is a file without a name, handed on as a descriptor, so it goes with the last of them.
"""

import mmap
import os
import tempfile
from typing import IO, Any, NamedTuple

import jax
import numpy as np

from ...agents import AgentState
from ...envs import RunError

_ALIGNMENT = 64  # XLA reads an array in place only if it starts on such a boundary.


class Shared(NamedTuple):
    """NumPy views of the memory. Each count has one writer, so none needs a lock."""

    state: AgentState
    """Its `version` and `progress` are not kept up; they follow from the counts."""
    steps: np.ndarray
    """[worker + 1]: each worker's count, and last that of earlier launches."""
    updates: np.ndarray
    """As `steps`."""
    heartbeats: np.ndarray
    """As `steps`: a count that grows whenever the worker does anything."""
    refreshed_at: np.ndarray
    """The update after which the agent's `Phases.refresh` was last applied."""

    @property
    def total_steps(self) -> int:
        return int(self.steps.sum())

    @property
    def version(self) -> int:
        return int(self.updates.sum())


def nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, this is not small in containers.
        return os.fdopen(os.memfd_create("shoal"), "r+b")
    return tempfile.TemporaryFile()


def attach(descriptor: int, state: AgentState, workers: int) -> Shared:
    """Map a file, growing it if it is new. Only the shapes of `state` are used."""
    counts = np.zeros(workers + 1, np.int64)
    leaves, tree = jax.tree.flatten(Shared(state, counts, counts, counts, np.zeros((), np.int64)))
    sizes = [leaf.size * leaf.dtype.itemsize for leaf in leaves]
    *starts, end = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    if not os.fstat(descriptor).st_size:
        os.ftruncate(descriptor, end)
    elif os.fstat(descriptor).st_size != end:
        raise RunError("its agent differs from the run's. Has the environment's code changed?")
    memory = mmap.mmap(descriptor, end)
    return tree.unflatten(
        np.ndarray(leaf.shape, leaf.dtype, memory, start)
        for leaf, start in zip(leaves, starts, strict=True)
    )


def write(views: Any, values: Any) -> None:
    """Copy a pytree into views of the same shapes. A view is not copied onto itself, as that
    could undo another worker's write."""
    jax.tree.map(lambda view, value: view is value or np.copyto(view, value), views, values)
