"""The wrappers that Shoal puts around each Gymnasium environment, to check what it returns."""

import inspect
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from ...checking import Checker
from ...errors import RunError
from ...info import numbers_in
from ...interface import EnvConfig
from ...origins import origins_by_part
from ...spaces import Observations, map_parts


class CheckedInterface(gymnasium.Wrapper):
    """Checks the number of values that `reset` and `step` return, the reward and the flags."""

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name, self._checker = name, Checker(name)

    def reset(self, **options: Any) -> Any:
        try:
            result = self.env.reset(**options)
        except TypeError:
            self._require_reset_takes_a_seed()
            raise
        return self._checker.reset_result(result)

    def step(self, action: Any) -> Any:
        return self._checker.step_result(self.env.step(action))

    def _require_reset_takes_a_seed(self) -> None:
        signature = inspect.signature(self.env.unwrapped.reset)
        try:
            signature.bind(seed=0, options=None)
        except TypeError as error:
            raise RunError(
                f"reset() of {self._name} takes {signature}, and not both a seed and options. "
                "Define reset(self, *, seed=None, options=None), call super().reset(seed=seed) in "
                "it, and return (observation, info)"
            ) from error


class CheckedObservations(gymnasium.Wrapper):
    """Checks each observation, and keeps of `info` only the numbers that will be logged.

    Gymnasium cannot batch an `info` that is ragged, and is slow to batch any.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        config: EnvConfig,
        space: Observations,
        normalizers: frozenset[str],
    ) -> None:
        super().__init__(env)
        self._config, self._space, self._checker = config, space, Checker(config.name)
        self.normalizers = normalizers
        """What the wrappers inside would have normalised, had they not been turned off."""

    def reset(self, **options: Any) -> Any:
        if options.get("options") == {}:  # What a vector environment leaves of its `reset_mask`.
            options["options"] = None
        observation, _ = self.env.reset(**options)
        return self._checker.observation("reset", self._space, observation), {}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._checker.observation("step", self._space, observation)
        ended, summed = terminated or truncated, self._config.sum_info
        if not (ended or summed):
            return observation, reward, terminated, truncated, {}
        numbers = numbers_in(info, self._config.name)
        kept = {key: float(value) for key, value in numbers.items() if ended or key in summed}
        return observation, reward, terminated, truncated, kept


class FromOrigins(gymnasium.ObservationWrapper):
    """Subtracts `env.origins` in float64. The parts that have one become float32."""

    def __init__(self, env: gymnasium.Env, space: Observations, origins: Sequence[str]) -> None:
        super().__init__(env)
        self._space, self._origins = space, origins_by_part(space, origins)
        self.observation_space = _as_float32(env.observation_space, self._origins)

    def observation(self, observation: Any) -> Any:
        def moved(_: Any, origin: np.ndarray | None, part: np.ndarray) -> np.ndarray:
            return part if origin is None else (part - origin).astype(np.float32)

        return map_parts(moved, self._space, self._origins, observation)


def _as_float32(space: Any, origins: Any) -> gymnasium.Space:
    if isinstance(origins, dict):
        return spaces.Dict([(key, _as_float32(space[key], origins[key])) for key in origins])
    if isinstance(origins, tuple):
        return spaces.Tuple(map(_as_float32, space, origins))
    return space if origins is None else spaces.Box(-np.inf, np.inf, origins.shape)


def with_checked_interface(env: gymnasium.Env, name: str) -> gymnasium.Env:
    """A time limit unpacks what `step` returns, so the check goes inside it too."""
    inner = env
    while isinstance(inner, gymnasium.Wrapper):
        if isinstance(inner, TimeLimit):
            inner.env = CheckedInterface(inner.env, name)
        inner = inner.env
    return env if isinstance(env, TimeLimit) else CheckedInterface(env, name)
