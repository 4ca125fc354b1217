"""Counts of steps on the device, where integers have 32 bits and a run may need more."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_BASE = 2**30
EarlierTotals = tuple[tuple[int, int], ...]
"""For each time that a run's length was changed: the count of steps, and the length until then."""


def share_done(steps: int, total: int, earlier: EarlierTotals) -> float:
    """On the host, what `RunState.with_progress` computes."""
    return min(steps / next((then for until, then in earlier if steps < until), total), 1)


class Count(NamedTuple):
    """The whole number `high * 2**30 + low`."""

    high: Any
    low: Any

    @staticmethod
    def of(number: int) -> "Count":
        return Count(*map(np.int32, divmod(number, _BASE)))

    def __int__(self) -> int:
        return int(self.high) * _BASE + int(self.low)

    def plus(self, amount: jax.Array) -> "Count":
        low = self.low + amount
        return Count(self.high + low // _BASE, low % _BASE)

    def is_below(self, other: "Count") -> jax.Array:
        return (self.high < other.high) | (self.high == other.high) & (self.low < other.low)

    def as_float(self) -> jax.Array:
        return jnp.asarray(self.high, float) * _BASE + self.low
