"""The gradient noise scale (McCandlish et al. 2018, arXiv:1812.06162).

A mean gradient over B steps has the expected square |G|^2 + S / B. The batch S / |G|^2 is as much
noise as signal: past it, more steps for each update save few updates.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from ...types import Diagnostics, PyTree

SIGNAL, NOISE = "gradient_signal", "gradient_noise"


class RunningRatio(NamedTuple):
    """The ratio of two diagnostics that are too noisy to divide before they are averaged."""

    name: str
    numerator: str
    denominator: str
    decay: float
    """The factor on both sums at each update."""


NOISE_SCALE = RunningRatio("noise_scale", NOISE, SIGNAL, 0.98)


def signal_and_noise(halves: PyTree, counts: jax.Array) -> Diagnostics:
    """Unbiased estimates of |G|^2 and S, from the [2, ...] gradient sums of independent halves.

    Either is very noisy, so average each over many updates before dividing. Both are 0 if a half
    is empty.
    """
    both, safe = counts.min() > 0, jnp.where(counts > 0, counts, 1)
    first, second = (jax.tree.map(lambda leaf, i=i: leaf[i] / safe[i], halves) for i in (0, 1))
    apart = optax.tree.norm(optax.tree.sub(first, second), squared=True)
    return {
        SIGNAL: jnp.where(both, jnp.asarray(optax.tree.vdot(first, second)), 0),
        NOISE: jnp.where(both, apart / (1 / safe).sum(), 0),
    }
