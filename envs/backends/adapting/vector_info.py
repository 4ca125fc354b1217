"""Each episode's numbers, from the batched `info` of a vector environment."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ...errors import warn_once
from ...interface import EnvConfig


class VectorInfo:
    """Keeps the sums that `env.sum_info` asks for. `ignored` are the library's own keys."""

    def __init__(self, config: EnvConfig, num_envs: int, ignored: Set[str] = frozenset()) -> None:
        self._name, self._ignored, self._unseen = config.name, ignored, set(config.sum_info)
        self._sums = {key: np.zeros(num_envs) for key in config.sum_info}

    @property
    def has_sums(self) -> bool:
        return bool(self._sums)

    def restart(self, which: np.ndarray | slice = slice(None)) -> None:
        for total in self._sums.values():
            total[which] = 0

    def after_step(
        self, info: Mapping[str, Any], valid: np.ndarray, finished: np.ndarray
    ) -> dict[str, np.ndarray]:
        """A `TimeStep`'s `info`."""
        if not self._sums and info.keys() <= self._ignored:  # As on most steps of most tasks.
            return {}
        any_finished = finished.any()
        if not (any_finished or self._sums):
            return {}
        columns = self._columns(info)
        for key, total in self._sums.items():
            if key in columns:
                self._unseen.discard(key)
                total += np.where(valid & np.isfinite(columns[key]), columns[key], 0)
            columns[key] = total.copy()
            total[finished] = 0
        for key in self._unseen if any_finished else ():
            warn_once(f"env.sum_info names {key!r}, but {self._name} has given no such number yet")
        return columns if any_finished else {}

    def after_steps(
        self, logged: Mapping[str, np.ndarray], valid: np.ndarray, finished: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The same for [time, env] arrays, from a library that gives every key at every step."""
        if not self._sums:
            return dict(logged)
        columns = {key: np.full(valid.shape, np.nan) for key in (*logged, *self._sums)}
        for time in range(len(valid)):
            row = {key: values[time] for key, values in logged.items()}
            for key, values in self.after_step(row, valid[time], finished[time]).items():
                columns[key][time] = values
        return columns

    def logged(self, info: Mapping[str, Any]) -> dict[str, Any]:
        """The entries that have one number for each environment."""
        return {
            key: values
            for key, values in info.items()
            if not (key in self._ignored or key.startswith("_"))
            and getattr(values, "ndim", None) == 1
            and values.dtype.kind in "biuf"
        }

    def _columns(self, info: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Under `_key`, Gymnasium says which environments gave a key."""
        return {
            key: np.where(info.get(f"_{key}", True), values.astype(np.float64), np.nan)
            for key, values in self.logged(info).items()
        }
