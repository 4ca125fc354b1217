"""Parallelised Q-networks (Gallici et al. 2024, arXiv:2407.04811).

Q(lambda) on a fresh batch from many environments. LayerNorm keeps it stable, so it needs neither a
replay buffer nor a target network.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ..envs import Actions, Observations, Trajectory
from .agent import Agent, AgentState, hyperparameters
from .parts import action_values, sampling, settings
from .parts.batch import Batch, estimate_advantages
from .parts.distributions import Categorical
from .parts.exploration import epsilon_of
from .parts.gradients import descent
from .parts.gradients.minibatches import batch_gradient, measured_noise
from .parts.networks.actor_critic import ActorCritic, Outputs
from .parts.networks.torsos import Network, NetworkConfig
from .parts.width import Width, with_minibatches
from .types import Diagnostics, Observation, Params, PRNGKey
from .variant import Variant


@hyperparameters
class Hyperparameters(action_values.ActionValueSettings):
    """PQN's settings. Batch sizes are global: they do not change with the number of devices."""

    rollout_length: settings.RolloutLength = 32
    trace_lambda: settings.Lambda = 0.65
    epochs: settings.Epochs = 2
    minibatches: settings.Minibatches = 4
    optimizer: settings.Optimizer = "adam"
    learning_rate: settings.LearningRate = 5e-4
    explore_final: float = 0.05
    explore_mix: settings.ExploreMix = False

    def at_width(self, width: Width) -> dict[str, Any]:
        """The settings that follow from another number of environments."""
        return with_minibatches(self, width, shortest=4)


def losses(
    state: AgentState, head: Categorical, value: jax.Array, rows: Batch
) -> tuple[jax.Array, Diagnostics]:
    """Each row's loss. The policy's head gives the action values."""
    q = action_values.value_of(head.logits, rows.action)
    assert isinstance(rows.behaviour, Categorical)
    loss = 0.5 * (q - rows.target) ** 2
    return loss, {"q_loss": loss, "q": q, "explore_rate": epsilon_of(rows.behaviour)}


def update(
    model: ActorCritic,
    state: AgentState,
    trajectory: Trajectory,
    key: PRNGKey,
    axis_name: str | None = None,
) -> tuple[AgentState, Diagnostics]:
    """One PQN iteration. `make` binds `model`, which leaves the `Agent.update` signature."""
    h: Hyperparameters = state.hyperparameters
    num_envs = trajectory.valid.shape[1]

    def with_best_value(params: Params, observation: Observation) -> Outputs:
        outputs = net.forward(params, observation)
        return outputs._replace(value=outputs.policy.logits.max(-1))

    def step(state: AgentState, rows: jax.Array) -> tuple[AgentState, Diagnostics]:
        gradient, means = batch_gradient(losses, net, state, sampling.take(batch, rows))
        state, means["gradient_norm"] = descent.gradient_step(state, gradient)
        return state, means

    with jax.named_scope("advantages"):
        state = model.observe(state, trajectory, axis_name)
        net = model.bind(state, axis_name)
        # The lambda-return of the best actions' values is Peng's Q(lambda).
        greedy = net._replace(forward=with_best_value)
        batch, *_ = estimate_advantages(greedy, state, trajectory, h.minibatches, h.trace_lambda)
    with jax.named_scope("gradient"):
        batch, noise = measured_noise(losses, net, state, batch, num_envs=num_envs)
        shape = batch.shape(num_envs)
        minibatches = sampling.minibatch_rows(key, shape, h.epochs, h.minibatches, axis_name)
        state, history = jax.lax.scan(step, state, minibatches)
    means = jax.tree.map(jnp.mean, history) | noise | {"learning_rate": h.learning_rate}
    return state._replace(version=state.version + 1), means


def make(
    observation_space: Observations,
    action_space: Actions,
    hyperparameters: Hyperparameters | None = None,
    network: Network | None = None,
    variant: Variant = Variant(),
) -> Agent:
    """Build a PQN agent.

    Args:
        observation_space: The environment's.
        action_space: The environment's, which must be `Discrete`.
        hyperparameters: By default those of `Hyperparameters()`.
        network: A `NetworkConfig`, or a Flax module that gives features. By default it has ReLUs
            and LayerNorm, without which PQN may diverge.
        variant: What to do differently. PQN has no advantages to change.
    """
    h = hyperparameters or Hyperparameters()
    action_values.require_discrete(action_space)
    sampling.require_whole_minibatches("minibatches", h.minibatches, h.rollout_length)
    variant.refuse("PQN", "advantages")
    network = network or NetworkConfig(activation="relu", layer_norm=True)
    model = ActorCritic.build(observation_space, action_space, network, True, variant)
    act, carry = action_values.epsilon_greedy_policy(model)
    init = functools.partial(descent.initial_state, model, h)
    return model.agent(h, init, functools.partial(update, model), act=act, initial_carry=carry)
