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
    error, continues = _one_step_errors(trajectory, value, gamma)
    decay = jnp.where(continues, jnp.multiply(gamma, gae_lambda), 0)
    return _discounted_sums(error, decay)


def vtrace(
    trajectory: Trajectory,
    value: jax.Array,
    log_ratio: jax.Array,
    gamma: ArrayLike,
    trace_lambda: ArrayLike = 1.0,
    max_rho: ArrayLike = 1.0,
    max_c: ArrayLike = 1.0,
) -> tuple[jax.Array, jax.Array]:
    """V-trace's targets and weighted advantages (Espeholt et al. 2018, arXiv:1802.01561).

    `value` is [time + 1, ...], and `log_ratio` is each action's log(policy / behaviour). Episodes
    end as in `generalized_advantages`, which the advantages equal where every ratio is 1.
    """
    chex.assert_equal_shape([log_ratio, trajectory.reward])
    error, continues = _one_step_errors(trajectory, value, gamma)
    decay = jnp.where(continues, jnp.multiply(gamma, trace_lambda), 0)
    rho, c = (jnp.minimum(jnp.exp(log_ratio), most) for most in (max_rho, max_c))
    correction = _discounted_sums(rho * error, decay * c)
    following = jnp.concatenate([correction[1:], jnp.zeros_like(correction[:1])])
    return value[:-1] + correction, rho * (error + decay * following)


def returns_so_far(trajectory: Trajectory, gamma: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The discounted sum of its episode's rewards up to each row, and what is carried past them.

    The sum starts from the trajectory's `first_return`, if it has one. Rows that are not valid
    get 0, and add nothing.
    """

    def add(total: jax.Array, row: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, valid, ended = row
        total = jnp.where(valid, reward + gamma * total, total)
        return jnp.where(valid & ended, 0, total), jnp.where(valid, total, 0)

    reward = jnp.asarray(trajectory.reward, jnp.result_type(trajectory.reward, gamma))
    first = jnp.zeros_like(reward[0]) + sum(jax.tree.leaves(trajectory.first_return))
    rows = (reward, trajectory.valid, trajectory.terminated | trajectory.truncated)
    last, returns = jax.lax.scan(add, first, rows)
    return returns, last


def explained_variance(of_targets: jax.Array, of_errors: jax.Array) -> jax.Array:
    """The share of the targets' variance that the critic foresaw; 0 if they do not vary."""
    return jnp.where(of_targets > 0, 1 - of_errors / of_targets, 0)


def _one_step_errors(
    trajectory: Trajectory, value: jax.Array, gamma: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Each row's temporal-difference error, and whether its episode goes on in the next row."""
    reward, terminated, valid = trajectory.reward, trajectory.terminated, trajectory.valid
    chex.assert_equal_shape([reward, terminated, trajectory.truncated, valid, value[1:]])
    error = reward + gamma * jnp.where(terminated, 0, value[1:]) - value[:-1]
    return jnp.where(valid, error, 0), valid & ~terminated & ~trajectory.truncated


def _discounted_sums(terms: jax.Array, decay: jax.Array) -> jax.Array:
    def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = row[0] + row[1] * total
        return total, total

    rows = (terms, decay.astype(terms.dtype))
    return jax.lax.scan(add, jnp.zeros_like(terms[0]), rows, reverse=True)[1]
