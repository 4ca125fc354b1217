"""Checking what an environment returns against Gymnasium's interface and its own spaces.

Each message names the call, what came back, and what to return.
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import RunError
from .spaces import Box, Discrete, MultiDiscrete, Observations, Space

_NUMBERS = "biuf"  # NumPy's kinds of type: booleans, integers and floats.


class Checker:
    """Its methods return the values in their proper shapes, or raise `RunError`."""

    def __init__(self, env_name: str) -> None:
        self._env_name = env_name

    def reset_result(self, result: Any) -> tuple[Any, Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._mistake("reset", _counted(result), "Return two: (observation, info)")
        return result[0], result[1]

    def step_result(self, result: Any) -> tuple[Any, float, bool, bool, Any]:
        if not isinstance(result, tuple | list) or len(result) != 5:
            fix = "Return five: (observation, reward, terminated, truncated, info)"
            raise self._mistake("step", _counted(result), fix)
        observation, reward, terminated, truncated, info = result
        if not isinstance(reward, float):
            reward = self._number(reward, "reward", "Return one number")
        flags = self._flag(terminated, "terminated"), self._flag(truncated, "truncated")
        return observation, reward, *flags, info

    def observation(
        self, call: str, space: Observations, value: Any, name: str = "observation"
    ) -> Any:
        """One observation, as the environment gives it, with each part an array of its shape."""
        if isinstance(space, dict):
            if not isinstance(value, Mapping) or not space.keys() <= value.keys():
                fix = f"Return a dict with the keys {list(space)}, as observation_space declares"
                found = f"the keys {list(value)}" if isinstance(value, Mapping) else _shown(value)
                raise self._mistake(call, f"{found} as its {name}", fix)
            return {
                key: self.observation(call, part, value[key], f"{name}[{key!r}]")
                for key, part in space.items()
            }
        if isinstance(space, tuple):
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
                fix = f"Return a tuple of {len(space)}, as observation_space declares"
                raise self._mistake(call, f"{_shown(value)} as its {name}", fix)
            return tuple(
                self.observation(call, part, value[index], f"{name}[{index}]")
                for index, part in enumerate(space)
            )
        array = self._array(call, space, value, name)
        if space.dtype.kind in "iu":
            self.require_integers(call, space, array, name)
            return array.astype(space.dtype, copy=False)
        return array

    def require_shape(self, call: str, space: Space, shape: tuple[int, ...], name: str) -> None:
        """Axes of length 1 may differ, and either side may be flat. Anything else would scramble
        the elements."""
        if shape == space.shape:
            return
        found, declared = ([size for size in each if size != 1] for each in (shape, space.shape))
        one_is_flat = min(len(found), len(declared)) == 1
        if found != declared and not (one_is_flat and math.prod(found) == math.prod(declared)):
            fix = f"Return the shape {space.shape} that observation_space declares, or change that"
            raise self._mistake(call, f"an {name} of the shape {shape}", fix)

    def require_integers(self, call: str, space: Space, values: np.ndarray, name: str) -> None:
        """For one part of an observation, or a batch of them, whose space holds only integers."""
        if values.dtype == np.uint8 and isinstance(space, Box):
            return
        first, last = integer_range(space)
        wrong = (values < first) | (values > last) | (values % 1 != 0)
        if wrong.any():
            raise self.outside_space(call, space, values[wrong][0].item(), name)

    def outside_space(self, call: str, space: Space, value: float, name: str) -> RunError:
        first, last = (np.asarray(end).tolist() for end in integer_range(space))
        fix = f"Return whole numbers from {first} to {last}, or change observation_space"
        return self._mistake(call, f"{value:g} in its {name}, outside {_described(space)}", fix)

    def _array(self, call: str, space: Space, value: Any, name: str) -> np.ndarray:
        if (array := _as_numbers(value)) is None:
            fix = f"Return numbers of the shape {space.shape}, as observation_space declares"
            raise self._mistake(call, f"{_shown(value)} as its {name}", fix)
        self.require_shape(call, space, array.shape, name)
        return array.reshape(space.shape)

    def _flag(self, value: Any, name: str) -> bool:
        if not isinstance(value, bool | np.bool_):
            fix = "Return True or False, in (observation, reward, terminated, truncated, info)"
            if self._number(value, name, fix) not in (0, 1):
                raise self._mistake("step", f"{_shown(value)} as {name}", fix)
        return bool(value)

    def _number(self, value: Any, name: str, fix: str) -> float:
        if (array := _as_numbers(value)) is None or array.size != 1:
            raise self._mistake("step", f"{_shown(value)} as {name}", fix)
        return float(array.item())

    def _mistake(self, call: str, found: str, fix: str) -> RunError:
        return RunError(f"{call}() of {self._env_name} returned {found}. {fix}")


def integer_range(space: Space) -> tuple[Any, Any]:
    """The least and the greatest value of a discrete space, or of frames."""
    if isinstance(space, Box):
        return 0, 255
    sizes = space.n if isinstance(space, Discrete) else np.asarray(space.nvec)
    return space.start, space.start + sizes - 1


def _as_numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:  # Its rows have unequal lengths.
        return None
    return array if array.dtype.kind in _NUMBERS else None


def _described(space: Space) -> str:
    if isinstance(space, Box):
        return "a Box of uint8"
    start = f", start={np.asarray(space.start).tolist()}" if np.any(space.start) else ""
    if isinstance(space, MultiDiscrete):
        return f"MultiDiscrete({np.asarray(space.nvec).tolist()}{start})"
    return f"Discrete({space.n}{start})"


def _counted(result: Any) -> str:
    if isinstance(result, tuple):
        return f"{len(result)} value(s)"
    return f"one value, {_shown(result)}"


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of the shape {value.shape}"
    return " ".join(reprlib.repr(value).split())
