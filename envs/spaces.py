"""The observation and action spaces that agents understand."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import InputError


@dataclass(frozen=True)
class Discrete:
    """The integers 0 to n - 1."""

    n: int

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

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


Space = Discrete | Box


def convert_spaces(observation: Any, action: Any, env_name: str) -> tuple[Space, Space]:
    """Translate a pair of gymnax or Gymnasium spaces, or refuse them."""
    if _is_a(action, "Box") and not np.issubdtype(action.dtype, np.floating):
        raise InputError(
            f"{env_name} has a Box action space of {np.dtype(action.dtype)}, which is not "
            "supported. Wrap the environment so that its actions are Discrete or a Box of floats."
        )
    return _convert(observation, "observation", env_name), _convert(action, "action", env_name)


def _is_a(space: Any, class_name: str) -> bool:
    # By name, so that neither library has to be imported to recognise the other's spaces.
    return any(cls.__name__ == class_name for cls in type(space).__mro__)


def _convert(space: Any, role: str, env_name: str) -> Space:
    if _is_a(space, "Discrete"):
        return Discrete(int(space.n))
    if _is_a(space, "Box"):
        shape = tuple(int(size) for size in np.atleast_1d(space.shape))
        frames = len(shape) in (2, 3) and np.dtype(space.dtype) == np.uint8
        low, high = (np.asarray(bound, np.float32) for bound in (space.low, space.high))
        return Box(shape, low, high, frames)
    raise InputError(
        f"{env_name} has a {type(space).__name__} {role} space, which is not supported. "
        f"Wrap the environment so that its {role}s are Discrete or a Box."
    )
