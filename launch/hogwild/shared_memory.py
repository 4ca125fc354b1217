"""The memory that a run's processes share."""

from typing import Any, NamedTuple

import jax
import numpy as np

from ...agents import AgentState
from ...envs import shared_arrays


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


def attach(descriptor: int, state: AgentState, workers: int) -> Shared:
    """Map a file, growing it if it is new. Only the shapes of `state` are used."""
    counts = np.zeros(workers + 1, np.int64)
    arrays, tree = jax.tree.flatten(Shared(state, counts, counts, counts, np.zeros((), np.int64)))
    return tree.unflatten(shared_arrays(descriptor, arrays))


def write(views: Any, values: Any) -> None:
    """Copy a pytree into views of the same shapes. A view is not copied onto itself, as that
    could undo another worker's write."""
    jax.tree.map(lambda view, value: view is value or np.copyto(view, value), views, values)
