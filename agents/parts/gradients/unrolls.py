"""Agents that take one step on whole unrolls, whose returns come from the same forward pass."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp

from ....envs import Trajectory
from ...agent import Agent, AgentState, Phases, Update
from ...types import Diagnostics, Params, PRNGKey, PyTree, Settings
from ...variant import Steps
from ..networks.actor_critic import ActorCritic, Model, reward_scale
from ..networks.recurrence import swap_axes
from ..returns import explained_variance
from . import descent
from .mean import mean_gradient

Losses = Callable[[Any, jax.Array, Trajectory], tuple[jax.Array, Diagnostics]]
"""(the [time + 1, env] policy and value, their columns with rewards scaled) -> each row's loss and
diagnostics"""
Estimator = Callable[[Settings, Trajectory, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""(hyperparameters, trajectory, [time + 1, env] values, log policy / behaviour) -> (targets,
advantages)"""
Gradient = Callable[[Model, AgentState, Trajectory], tuple[Params, Diagnostics]]


def unroll_gradient(
    net: Model, state: AgentState, trajectory: Trajectory, losses: Losses
) -> tuple[Params, Diagnostics]:
    """The gradient of the mean loss over every shard's valid rows, with one all-reduce."""
    length, num_envs = trajectory.valid.shape
    chex.assert_tree_shape_prefix(trajectory.observation, (length + 1, num_envs))

    def total(params: Params, columns: Trajectory, counted: jax.Array) -> tuple[jax.Array, PyTree]:
        part = _transposed(columns)
        weight = part.valid * counted[None]
        policy, value, _, features = net.along(params, part)
        each = losses(policy, value, part._replace(reward=part.reward / reward_scale(state)))
        now = state._replace(params=params)
        each = net.variant.with_loss(now, features[:-1], Steps.of(part), each)
        loss, sums = jax.tree.map(lambda rows: (weight * rows).sum(), each)
        return loss, (sums, None)

    # Returns run along time, so a chunk is a number of whole columns.
    columns = _transposed(trajectory._replace(version=None, first_return=()))
    dtype = jnp.result_type(trajectory.reward, reward_scale(state))
    counted, size = jnp.ones(num_envs, dtype), max(net.chunk_size // (length + 1), 1)
    steps = trajectory.valid.sum(axis=0, dtype=dtype)
    halved = num_envs if state.hyperparameters.measure_noise else None
    gradient, means, _ = mean_gradient(
        total, state.params, columns, counted, steps, halved, size, net.axis_name
    )
    return gradient, means


def actor_critic_gradient(
    estimate: Estimator, net: Model, state: AgentState, trajectory: Trajectory
) -> tuple[Params, Diagnostics]:
    """The gradient of the policy's, the critic's and the entropy's losses together."""
    h = state.hyperparameters

    def losses(policy: Any, value: jax.Array, part: Trajectory) -> tuple[jax.Array, Diagnostics]:
        policy = jax.tree.map(lambda leaf: leaf[:-1], policy)
        log_prob, entropy = policy.log_prob(part.action), policy.entropy()
        log_ratio = jnp.where(part.valid, log_prob - part.behaviour.log_prob(part.action), 0)
        target, advantage = estimate(h, part, *jax.lax.stop_gradient((value, log_ratio)))
        if change := net.variant.advantages:
            # `per_env` would not line up with a chunk's columns.
            advantage = change(state._replace(per_env=()), part, advantage)
        error = target - value[:-1]
        policy_loss, critic_loss = -log_prob * advantage, 0.5 * error**2
        return policy_loss + h.value_weight * critic_loss - h.entropy_bonus * entropy, {
            "policy_loss": policy_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "behaviour_kl": part.behaviour.kl(policy),
            "_error": error,
            "_target": target,
            "_squared_target": target**2,
        }

    gradient, means = unroll_gradient(net, state, trajectory, losses)
    of_targets = means.pop("_squared_target") - means.pop("_target") ** 2
    of_errors = 2 * means["critic_loss"] - means.pop("_error") ** 2
    return gradient, means | {"explained_variance": explained_variance(of_targets, of_errors)}


def single_step(model: ActorCritic, gradient: Gradient) -> tuple[Update, Phases]:
    """An update of one step down `gradient` on the whole batch, and the same in phases."""

    def update(
        state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        with jax.named_scope("advantages"):
            state = model.observe(state, trajectory, axis_name)
        with jax.named_scope("gradient"):
            direction, diagnostics = gradient(model.bind(state, axis_name), state, trajectory)
        with jax.named_scope("apply"):
            state, figures = descent.next_version(state, direction)
        return state, diagnostics | figures

    return update, Phases(
        lambda state, rows, _: (model.observe(state, rows, None).statistics, rows),
        lambda state, rows, _: (*gradient(model.bind(state), state, rows), False),
        optimizer_rule=descent.optimizer_rule,
        learning_rate=descent.learning_rate,
    )


def actor_critic_agent(
    model: ActorCritic, h: Settings, estimate: Estimator, corrects_lag: bool = False
) -> Agent:
    """An agent that takes one step down `actor_critic_gradient` for each batch."""
    update, phases = single_step(model, functools.partial(actor_critic_gradient, estimate))
    init = functools.partial(descent.initial_state, model, h)
    return model.agent(h, init, update, phases=phases._replace(corrects_lag=corrects_lag))


def _transposed(trajectory: Trajectory) -> Trajectory:
    swapped = swap_axes(trajectory._replace(first_carry=None))
    return swapped._replace(first_carry=trajectory.first_carry)
