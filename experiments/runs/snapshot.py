"""The whole state of a run between two updates."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...agents import AgentState
from ...envs.random_keys import as_numbers, is_key


@dataclass(frozen=True)
class Record:
    """A run's counts and clocks, over all of its launches."""

    steps: int = 0
    updates: int = 0
    episodes: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    training_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    recent_returns: tuple[float, ...] = ()
    best_return: float | None = None
    best_step: int | None = None
    profile: dict[str, float] = field(default_factory=dict)
    """Seconds, by phase."""
    signal: float = 0.0
    noise: float = 0.0
    """With `signal`, decaying sums of the gradient's."""
    pace: tuple[Any, ...] = ()
    """The fields of an adaptive rule's `Pace`."""
    area: float = 0.0
    area_steps: int = 0
    """With `area`: `episode_return` summed over the steps that had one."""

    @property
    def episode_return(self) -> float | None:
        return float(np.mean(self.recent_returns)) if self.recent_returns else None

    @property
    def average_return(self) -> float | None:
        return self.area / self.area_steps if self.area_steps else None

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.training_seconds if self.training_seconds else None

    @property
    def noise_scale(self) -> float | None:
        return self.noise / self.signal if self.signal > 0 else None


class Snapshot(NamedTuple):
    """Random keys are not here: each follows from the seed and the count of updates."""

    state: AgentState
    best: AgentState
    """The state that scored `record.best_return`."""
    actors: Any
    """The environments' state; empty where the back end cannot save it."""
    running_returns: np.ndarray
    """[env]: the score so far of each of this process's unfinished episodes."""
    record: Record


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """A pytree's leaves on the host, by their dotted paths."""
    return {
        _name(path): np.asarray(as_numbers(leaf))
        for path, leaf in jax.tree.leaves_with_path(tree)
        if np.size(leaf)
    }


def fill(template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`. Raises `ValueError` where an array does not fit."""

    def lookup(path: Any, like: Any) -> Any:
        if not like.size:
            return np.zeros(like.shape, like.dtype)
        array = arrays.get(_name(path))
        if array is not None and is_key(like):
            array = jax.random.wrap_key_data(jnp.asarray(array))
        if array is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            found = "missing" if array is None else f"{array.dtype}{list(array.shape)}"
            raise ValueError(f"{_name(path)} is {found}, not {like.dtype}{list(like.shape)}")
        return array

    return jax.tree.map_with_path(lookup, template)


def sha256(arrays: Mapping[str, np.ndarray]) -> str:
    """A hash of names, shapes, types and bytes."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        digest.update(f"{name}{array.shape}{array.dtype}".encode() + array.tobytes())
    return digest.hexdigest()


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "_")
