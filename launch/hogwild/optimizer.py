"""RMSProp and Adam in place, on arrays that other processes are writing too."""

import math
from typing import Any

import jax
import numpy as np
import optax

from ...agents import OptimizerRule

# Numbers that go through all of a step's passes together, as they then stay in the cache.
_BLOCK = 2**15
# Keeps an idle average from decaying into subnormal numbers, which many CPUs are slow on.
_FLOOR = 1e-30


class InPlaceOptimizer:
    """Takes an agent's optimiser steps. `moments` is its optimiser's state, as NumPy arrays.

    An average of squares is only ever scaled and added to, so no order of racing writes can make
    it negative. That is not true of the variance in a centred RMSProp, which is not offered.
    """

    def __init__(self, rule: OptimizerRule, params: Any, moments: Any) -> None:
        self._rule, self._adam = rule, rule.mean_decay is not None
        mean, square, self._count = (optax.tree.get(moments, key) for key in ("mu", "nu", "count"))
        self._params, self._scratch = _blocks(params), np.empty(_BLOCK, square.dtype)
        ends = np.cumsum([len(block) for block in self._params])[:-1]
        self._squares = np.split(square, ends)
        self._means = np.split(mean, ends) if self._adam else []

    def apply(self, gradient: Any, norm: float, rate: float) -> None:
        """Clip a gradient whose norm is `norm`, and step down it."""
        first, second, epsilon, in_root, max_norm = self._rule
        first, scale = first or 0.0, max_norm / norm if norm > max_norm else 1.0
        if not in_root:
            self._count[...] = count = min(int(self._count) + 1, 2**31 - 1)
            correction = math.sqrt(1 - second**count)
            rate, epsilon = rate * correction / (1 - first**count), epsilon * correction
        for index, direction in enumerate(_blocks(gradient)):
            step, square = self._scratch[: len(direction)], self._squares[index]
            _average(square, second, np.square(direction, out=step), scale**2, step)
            if self._adam:
                _average(self._means[index], first, direction, scale, step)
                direction = self._means[index]
            if in_root:
                np.sqrt(np.add(square, epsilon, out=step), out=step)
            else:
                np.add(np.sqrt(square, out=step), epsilon, out=step)
            np.divide(direction, step, out=step)
            step *= rate if self._adam else rate * scale
            self._params[index] -= step


def norm_of(gradient: Any) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return math.sqrt(sum(float(block @ block) for block in _blocks(gradient)))


def _blocks(tree: Any) -> list[np.ndarray]:
    """Views that cover a pytree's leaves in order."""
    leaves = (np.asarray(leaf).reshape(-1) for leaf in jax.tree.leaves(tree))
    return [leaf[i : i + _BLOCK] for leaf in leaves for i in range(0, len(leaf), _BLOCK)]


def _average(
    average: np.ndarray, decay: float, value: np.ndarray, scale: float, scratch: np.ndarray
) -> None:
    np.multiply(value, (1 - decay) * scale, out=scratch)
    scratch += _FLOOR
    average *= decay
    average += scratch
