"""The observation and action spaces that agents understand."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import InputError


@dataclass(frozen=True)
class Discrete:
    """The integers 0 to n - 1."""

    n: int
    start: int = field(default=0, compare=False)
    """The environment's own number for the first. Agents count from 0."""

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class MultiDiscrete:
    """Several choices at once, each among as many integers as its entry of `nvec` says."""

    nvec: np.ndarray | Sequence[int]
    start: np.ndarray | int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.nvec)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class Box:
    """Arrays of one shape, within bounds that broadcast to it. Frames are uint8, others float32."""

    shape: tuple[int, ...]
    low: np.ndarray | float = -math.inf
    high: np.ndarray | float = math.inf
    frames: bool = False
    stacked: bool = False
    """The first axis is time: a step drops the oldest entry and appends a new one."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.frames else np.float32)


Space = Discrete | MultiDiscrete | Box
Observations = Space | dict[str, "Observations"] | tuple["Observations", ...]
"""A space, or a dict or tuple of them. An observation is a pytree of the same form."""

ACTION_MASK = "action_mask"
"""The key of a dict observation that is nonzero for the actions which are allowed."""


def map_parts(function: Callable[..., Any], space: Observations, *values: Any) -> Any:
    """Call `function(part, *its values)` on each part of a space, and keep the space's form."""
    if isinstance(space, dict):
        return {
            key: map_parts(function, part, *(_entry(value, key) for value in values))
            for key, part in space.items()
        }
    if isinstance(space, tuple):
        return tuple(map_parts(function, *group) for group in zip(space, *values, strict=True))
    return function(space, *values)


def parts(space: Observations) -> list[Space]:
    found: list[Space] = []
    map_parts(found.append, space)
    return found


def observation_bytes(space: Observations) -> int:
    return sum(math.prod(part.shape) * part.dtype.itemsize for part in parts(space))


def from_zero(space: Space, observation: Any) -> Any:
    """One part of an observation, or of a batch of them, with its integers counted from 0."""
    if isinstance(space, Box) or not np.any(space.start):
        return observation
    return observation - np.broadcast_to(space.start, observation.shape)


def as_env_action(space: Space, action: Any) -> Any:
    """One action of an agent's, in the environment's own shape and range."""
    action = action.reshape(space.shape)
    return action.clip(space.low, space.high) if isinstance(space, Box) else action + space.start


def convert_spaces(observation: Any, action: Any, env_name: str) -> tuple[Observations, Space]:
    """Translate a pair of gymnax or Gymnasium spaces, or refuse them."""
    observations, actions = _observations(observation, env_name), _actions(action, env_name)
    if isinstance(observations, dict) and ACTION_MASK in observations:
        _check_mask(observations[ACTION_MASK], actions, env_name)
    return observations, actions


def mask_size(actions: Space, env_name: str) -> int:
    """A mask has an entry for each option of each choice."""
    if isinstance(actions, Box):
        raise InputError(f"{env_name} has continuous actions, which take no mask. Leave it out.")
    return actions.n if isinstance(actions, Discrete) else int(np.sum(actions.nvec))


def _entry(value: Any, key: str) -> Any:
    return value[key] if isinstance(value, Mapping) else getattr(value, key)


def _is_a(space: Any, class_name: str) -> bool:
    # By name, so that neither library has to be imported to recognise the other's spaces.
    return any(cls.__name__ == class_name for cls in type(space).__mro__)


def _observations(space: Any, env_name: str) -> Observations:
    if _is_a(space, "Dict") and space.spaces:
        return {key: _observations(part, env_name) for key, part in space.spaces.items()}
    if _is_a(space, "Tuple") and space.spaces:
        return tuple(_observations(part, env_name) for part in space.spaces)
    if _is_a(space, "MultiBinary"):
        return Box(tuple(space.shape), 0.0, 1.0)
    return _convert(space, "observation", ", or a Dict or Tuple of them", env_name)


def _actions(space: Any, env_name: str) -> Space:
    if _is_a(space, "Box") and not np.issubdtype(space.dtype, np.floating):
        raise InputError(
            f"{env_name} has a Box action space of {np.dtype(space.dtype)}, which is not "
            "supported. Wrap the environment so that its actions are Discrete, MultiDiscrete or "
            "a Box of floats."
        )
    if _is_a(space, "MultiBinary"):
        return MultiDiscrete(np.full(space.shape, 2))
    return _convert(space, "action", "", env_name)


def _convert(space: Any, role: str, also: str, env_name: str) -> Space:
    if _is_a(space, "Discrete"):
        return Discrete(int(space.n), int(getattr(space, "start", 0)))
    if _is_a(space, "MultiDiscrete"):
        return MultiDiscrete(np.asarray(space.nvec), np.asarray(space.start, np.int32))
    if _is_a(space, "Box"):
        shape = tuple(int(size) for size in np.atleast_1d(space.shape))
        frames = len(shape) in (2, 3) and np.dtype(space.dtype) == np.uint8
        low, high = (np.asarray(bound, np.float32) for bound in (space.low, space.high))
        return Box(shape, low, high, frames)
    raise InputError(
        f"{env_name} has a {type(space).__name__} {role} space, which is not supported. Wrap the "
        f"environment so that its {role}s are Discrete, MultiDiscrete, MultiBinary or a Box{also}."
    )


def _check_mask(mask: Observations, actions: Space, env_name: str) -> None:
    size = mask_size(actions, env_name)
    if isinstance(mask, dict | tuple | Discrete) or math.prod(mask.shape) != size:
        raise InputError(
            f"{env_name}'s {ACTION_MASK} must be one array of {size} entries, one for each option "
            f"of its actions. Give it the space MultiBinary({size})."
        )
