"""Gradients of whole unrolls, whose returns come from the same forward pass."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp

from ....envs import Trajectory
from ...agent import AgentState, Diagnostics
from ..collectives import varying
from ..networks.actor_critic import Model, reward_scale
from ..networks.recurrence import swap_axes
from ..returns import explained_variance
from .mean import mean_gradient

Losses = Callable[[Any, Trajectory], tuple[jax.Array, Diagnostics]]
"""(parameters, some columns with rewards scaled) -> each row's loss and diagnostics"""
Estimator = Callable[[Trajectory, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""(trajectory, [time + 1, env] values, log policy / behaviour) -> (targets, advantages)"""


def unroll_gradient(
    net: Model, state: AgentState, trajectory: Trajectory, losses: Losses
) -> tuple[Any, Diagnostics]:
    """The gradient of the mean loss over every shard's valid rows, with one all-reduce."""
    length, num_envs = trajectory.valid.shape
    chex.assert_tree_shape_prefix(trajectory.observation, (length + 1, num_envs))

    def total(params: Any, part: Trajectory, weight: jax.Array) -> tuple[jax.Array, Diagnostics]:
        return jax.tree.map(lambda rows: (weight * rows).sum(), losses(params, part))

    def chunk(columns: Trajectory, counted: jax.Array) -> tuple[Any, None]:
        part = _transposed(columns)
        return jax.grad(total, has_aux=True)(local, part, part.valid * counted[None]), None

    # Returns run along time, so a chunk is a number of whole columns.
    reward = trajectory.reward / reward_scale(state)
    columns = _transposed(trajectory._replace(reward=reward, version=None, first_return=()))
    local, counted = varying(state.params, net.axis_name), jnp.ones(num_envs, reward.dtype)
    size = max(net.chunk_size // (length + 1), 1)
    steps = trajectory.valid.sum(axis=0, dtype=reward.dtype)
    halved = num_envs if state.hyperparameters.measure_noise else None
    return mean_gradient(chunk, columns, counted, steps, halved, size, net.axis_name)[:2]


def actor_critic_gradient(
    net: Model, state: AgentState, trajectory: Trajectory, estimate: Estimator
) -> tuple[Any, Diagnostics]:
    """The gradient of the policy's, the critic's and the entropy's losses together."""
    h = state.hyperparameters

    def losses(params: Any, part: Trajectory) -> tuple[jax.Array, Diagnostics]:
        policy, value = net.unroll(params, part)
        policy = jax.tree.map(lambda leaf: leaf[:-1], policy)
        log_prob, entropy = policy.log_prob(part.action), policy.entropy()
        log_ratio = jnp.where(part.valid, log_prob - part.behaviour.log_prob(part.action), 0)
        target, advantage = estimate(part, *jax.lax.stop_gradient((value, log_ratio)))
        error = target - value[:-1]
        policy_loss, critic_loss = -log_prob * advantage, 0.5 * error**2
        return policy_loss + h.value_weight * critic_loss - h.entropy_bonus * entropy, {
            "policy_loss": policy_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "behaviour_kl": part.behaviour.kl(policy),
            "error": error,
            "target": target,
            "squared_target": target**2,
        }

    gradient, means = unroll_gradient(net, state, trajectory, losses)
    of_targets = means.pop("squared_target") - means.pop("target") ** 2
    of_errors = 2 * means["critic_loss"] - means.pop("error") ** 2
    return gradient, means | {"explained_variance": explained_variance(of_targets, of_errors)}


def _transposed(trajectory: Trajectory) -> Trajectory:
    swapped = swap_axes(trajectory._replace(first_carry=None))
    return swapped._replace(first_carry=trajectory.first_carry)
