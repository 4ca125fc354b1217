"""Sums of rewards along time. Arrays are [time, ...], with any batch axes after it."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ...envs import Trajectory


def generalized_advantages(
    trajectory: Trajectory, value: jax.Array, gamma: ArrayLike, gae_lambda: ArrayLike
) -> jax.Array:
    """GAE (Schulman et al. 2016, arXiv:1506.02438), from [time + 1, ...] values.

    A truncated episode bootstraps from its last observation, a terminated one does not, and no
    sum crosses either. Rows that are not valid get 0.
    """
    reward, terminated, valid = trajectory.reward, trajectory.terminated, trajectory.valid
    chex.assert_equal_shape([reward, terminated, trajectory.truncated, valid, value[1:]])
    error = reward + gamma * jnp.where(terminated, 0, value[1:]) - value[:-1]
    continues = valid & ~terminated & ~trajectory.truncated
    decay = jnp.where(continues, jnp.multiply(gamma, gae_lambda), 0)
    return _discounted_sums(jnp.where(valid, error, 0), decay, reverse=True)


def returns_so_far(trajectory: Trajectory, gamma: ArrayLike) -> jax.Array:
    """The discounted sum of past rewards at each row, since its episode or the rollout began."""
    valid = trajectory.valid
    return _discounted_sums(
        jnp.where(valid, trajectory.reward, 0), jnp.where(valid, gamma, 0), reverse=False
    )


def explained_variance(of_targets: jax.Array, of_errors: jax.Array) -> jax.Array:
    """The share of the targets' variance that the critic foresaw; 0 if they do not vary."""
    return jnp.where(of_targets > 0, 1 - of_errors / of_targets, 0)


def _discounted_sums(terms: jax.Array, decay: jax.Array, reverse: bool) -> jax.Array:
    def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = row[0] + row[1] * total
        return total, total

    rows = (terms, decay.astype(terms.dtype))
    return jax.lax.scan(add, jnp.zeros_like(terms[0]), rows, reverse=reverse)[1]
