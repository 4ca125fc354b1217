"""Gymnasium's vector interface, which envpool also has, as a batch of Shoal's."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import optree

from ...checking import Checker
from ...errors import InputError, RunError, describe, require_finite
from ...interface import HostEnv, TimeStep
from ...spaces import Box, Space, map_parts, parts
from .vector_info import VectorInfo
from .vector_rules import Rules, VectorRules


class VectorBatch:
    """Steps a vector environment of `env`'s, and checks what it gives.

    `seeds` are for environments that take them at their first reset.
    """

    def __init__(
        self,
        env: HostEnv,
        vector: Any,
        numbers: VectorInfo,
        seeds: Sequence[int] | None = None,
        rules: Rules | None = None,
    ) -> None:
        self._env, self._vector, self._numbers, self._seeds = env, vector, numbers, seeds
        self._rules, self._checker = rules or VectorRules(env, vector), Checker(env.name)
        self._integer_spaces = [s for s in parts(env.observation_space) if not isinstance(s, Box)]

    def reset(self) -> Any:
        seed, self._seeds = None if self._seeds is None else list(self._seeds), None
        observation, info = self._call("reset()", lambda: self._vector.reset(seed=seed))
        self._numbers.restart()
        self._require_in_range("reset", self._integers(observation))
        self._status, observation = self._rules.first(observation, info)
        self._require_finite(observation)
        return observation

    def reset_some(self, which: np.ndarray, observation: Any) -> Any:
        reset = functools.partial(self._vector.reset, seed=None, options={"reset_mask": which})
        new, info = self._call("reset()", reset)
        self._numbers.restart(which)
        self._require_in_range("reset", self._integers(new))
        _, new = self._rules.first(new, info)
        self._require_finite(new)

        def merged(old: np.ndarray, rows: np.ndarray) -> np.ndarray:
            old = old.copy()  # Gymnasium gives every environment's row, and envpool only the new.
            old[which] = rows[which] if len(rows) == len(which) else rows
            return old

        return optree.tree_map(merged, observation, new)

    def step(self, action: np.ndarray) -> TimeStep:
        result = self._call("step()", self._vector.step, self._rules.action(self._status, action))
        self._require_in_range("step", self._integers(result[0]))
        self._status, step = self._rules.outcome(self._status, result)
        require_finite(self._env.name, "reward", step.score)
        self._require_finite(step.observation)
        info = self._numbers.after_step(result[-1], step.valid, step.finished)
        return step.with_info(info) if info else step

    def change(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            each = [copy.deepcopy(value) for _ in range(self._vector.num_envs)]
            self._call(f"setting {name}", self._vector.set_attr, name, each)

    def render(self) -> Any:
        return self._call("render()", self._vector.render)[0]

    def close(self) -> None:
        self._vector.close()

    def _call(self, name: str, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._env.hangs.call(name, method, *arguments)
        except (InputError, RunError):
            raise
        except (EOFError, ConnectionError) as error:
            raise RunError(
                f"the environment {self._env.name} lost a connection ({describe(error)}); a worker "
                "may have died. Try --env.subprocesses=never to see why"
            ) from error
        except Exception as error:
            raise RunError(f"{name} of {self._env.name} raised {describe(error)}") from error

    def _integers(self, observation: Any) -> list[Any]:
        """The parts of the environment's own observation whose spaces are not boxes."""
        found = []

        def keep(space: Space, part: Any) -> None:
            if not isinstance(space, Box):
                found.append(part)

        map_parts(keep, self._env.observation_space, observation)
        return found

    def _require_in_range(self, call: str, integers: list[np.ndarray]) -> None:
        for space, part in zip(self._integer_spaces, integers, strict=True):
            self._checker.require_integers(call, space, part, "observation")

    def _require_finite(self, observation: Any) -> None:
        for part in optree.tree_leaves(observation):
            if part.dtype.kind == "f":
                require_finite(self._env.name, "observation", part)
