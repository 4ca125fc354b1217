"""What agents with a replay buffer share: n-step transitions, priorities and minibatches.

Prioritised replay is from Schaul et al. 2016 (arXiv:1511.05952).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...envs import InputError, Trajectory
from ..agent import PRIORITY, AgentState, Replay
from ..types import Diagnostics, Observation, Params, PyTree, Settings
from .gradients.mean import mean_gradient
from .gradients.noise import NOISE_SCALE
from .networks.actor_critic import reward_scale
from .networks.torsos import Network, NetworkConfig

_SQUARED = (NOISE_SCALE.numerator, NOISE_SCALE.denominator)  # Of gradients, and so of weights.
_LEAST_ERROR = 1e-6  # So that a step whose error was once 0 can be drawn again.


class Transitions(NamedTuple):
    """Independent rows. The target of each is `reward + discount * value(next_observation)`."""

    observation: Observation
    action: jax.Array
    behaviour: PyTree
    reward: jax.Array
    """Discounted over the steps that the row spans, and scaled."""
    discount: jax.Array
    """Gamma to the power of those steps, or 0 if the episode terminated."""
    next_observation: Observation
    weight: jax.Array
    """The importance weight, up to a factor that all rows share; 0 if the row is not valid."""
    noise: PyTree = ()
    """Any random numbers that the agent has drawn for the row."""

    @staticmethod
    def of(state: AgentState, trajectory: Trajectory) -> "Transitions":
        """With [time, column] leaves, from a buffer's sample or from any other trajectory."""
        h, replayed, valid = state.hyperparameters, trajectory.replayed, trajectory.valid
        reward, steps, weight = trajectory.reward, 1, jnp.ones(valid.shape, h.gamma.dtype)
        if replayed:
            discounts = h.gamma ** jnp.arange(replayed.rewards.shape[-1])
            reward, steps = (replayed.rewards * discounts[None, None]).sum(-1), replayed.steps
        if replayed and h.prioritized:
            # A row was drawn with the chance priority / total, where the total is only that of its
            # own environments. The first factor makes that as if it were drawn from the whole run.
            weight = replayed.total_priority * replayed.priority**-h.importance_exponent
            valid &= replayed.priority > 0
        return Transitions(
            jax.tree.map(lambda leaf: leaf[:-1], trajectory.observation),
            trajectory.action,
            trajectory.behaviour,
            jnp.where(valid, reward / reward_scale(state), 0),
            jnp.where(trajectory.terminated, 0, h.gamma**steps),
            jax.tree.map(lambda leaf: leaf[1:], trajectory.observation),
            jnp.where(valid, weight, 0),
        )


Losses = Callable[[AgentState, Params, Transitions], tuple[jax.Array, Diagnostics, jax.Array]]
"""(state, parameters, [row] transitions) -> each row's loss, diagnostics and TD error"""
Step = Callable[[AgentState, Params], tuple[AgentState, Diagnostics]]
"""(state, gradient) -> (new state, diagnostics)"""


def describe_replay(h: Settings, network: Network | None, observe: Callable[..., Any]) -> Replay:
    """The `Agent.replay` of an agent with these hyperparameters, once they have been checked."""
    if h.replay_start > h.replay_size:
        raise InputError(
            f"agent.replay_start ({h.replay_start:,}) is more than agent.replay_size "
            f"({h.replay_size:,}) can hold. Change either."
        )
    if isinstance(network, NetworkConfig) and network.memory != "none":
        raise InputError(
            "this agent replays single steps, so it cannot train a recurrent network. "
            "Use --agent=n_step_q or --agent=ppo, or leave out network.memory."
        )
    sizes = h.replay_size, h.replay_start, h.batch_size, h.minibatches
    return Replay(*sizes, observe, h.n_step, h.prioritized)


def weighted_gradient(
    losses: Losses, state: AgentState, batch: Transitions, chunk_size: int, axis_name: str | None
) -> tuple[Params, Diagnostics, jax.Array]:
    """The gradient of the weighted mean loss, the diagnostics' means, and this shard's errors.

    The weights are divided by their mean over all shards, which travels in the gradient's
    all-reduce. Schaul et al. divide by their maximum, which also shortens every step.
    """

    def total(params: Params, rows: Transitions, weight: jax.Array) -> tuple[jax.Array, Any]:
        loss, diagnostics, errors = losses(state, params, rows)
        sums = {name: (weight * values).sum() for name, values in diagnostics.items()}
        return (weight * loss).sum(), (sums | {"weight": weight.sum()}, errors)

    weight = batch.weight
    halved = len(weight) if state.hyperparameters.measure_noise else None
    counted = (weight > 0).astype(weight.dtype)
    gradient, means, errors = mean_gradient(
        total, state.params, batch, weight, counted, halved, chunk_size, axis_name
    )
    mean_weight = means.pop("weight")
    if state.hyperparameters.prioritized:
        scale = 1 / jnp.where(mean_weight > 0, mean_weight, 1)
        gradient = jax.tree.map(lambda leaf: scale * leaf, gradient)
        means = {k: v * (scale**2 if k in _SQUARED else scale) for k, v in means.items()}
    return gradient, means, errors


def over_minibatches(
    losses: Losses,
    step: Step,
    state: AgentState,
    rows: Transitions,
    minibatches: int,
    chunk_size: int,
    axis_name: str | None,
) -> tuple[AgentState, Diagnostics]:
    """Step down `losses` on each minibatch of [time, column] rows, and average the diagnostics.

    Minibatch m has every column whose index is m modulo their number, so it holds the same rows on
    any number of shards.
    """
    h, (length, columns) = state.hyperparameters, rows.weight.shape

    def split(leaf: jax.Array) -> jax.Array:
        return jnp.moveaxis(leaf.reshape(-1, minibatches, *leaf.shape[2:]), 1, 0)

    def take_step(state: AgentState, batch: Transitions) -> tuple[AgentState, Any]:
        gradient, means, errors = weighted_gradient(losses, state, batch, chunk_size, axis_name)
        state, figures = step(state, gradient)
        return state, (means | figures, errors)

    if columns % minibatches:
        raise InputError(
            f"agent.minibatches ({minibatches}) must divide the {columns} columns that the "
            "update is given. Change either."
        )
    state, (diagnostics, errors) = jax.lax.scan(take_step, state, jax.tree.map(split, rows))
    diagnostics = jax.tree.map(jnp.mean, diagnostics)
    if h.prioritized:
        errors = errors.T.reshape(length, columns)
        diagnostics[PRIORITY] = (abs(errors) + _LEAST_ERROR) ** h.priority_exponent
    return state, diagnostics
