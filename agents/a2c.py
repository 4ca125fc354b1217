"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016, arXiv:1602.01783)."""

from typing import Any

import jax

from ..envs import Actions, Observations, Trajectory
from .agent import Agent, AgentState, Diagnostics, hyperparameters
from .parts import settings
from .parts.gradients import descent
from .parts.gradients.unrolls import actor_critic_gradient
from .parts.networks.actor_critic import Model
from .parts.networks.torsos import Network
from .parts.returns import generalized_advantages


@hyperparameters
class Hyperparameters(descent.Hyperparameters):
    """A2C's settings. With `gae_lambda` 1, targets are the paper's n-step returns."""

    gae_lambda: settings.Lambda = 1.0
    entropy_bonus: settings.EntropyBonus = 0.01
    value_weight: settings.ValueWeight = 0.5
    shared_torso: settings.SharedTorso = False
    rate_decay: settings.RateDecay = 0.0


def gradient(net: Model, state: AgentState, trajectory: Trajectory) -> tuple[Any, Diagnostics]:
    """The loss's gradient, taking the trajectory for the present policy's own."""
    h: Hyperparameters = state.hyperparameters

    def estimate(part: Trajectory, value: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
        advantage = generalized_advantages(part, value, h.gamma, h.gae_lambda)
        return value[:-1] + advantage, advantage

    return actor_critic_gradient(net, state, trajectory, estimate)


def make(
    observation_space: Observations,
    action_space: Actions,
    hyperparameters: Hyperparameters | None = None,
    network: Network | None = None,
) -> Agent:
    """Build an A2C agent. `network` is a `NetworkConfig`, or a Flax module that gives features."""
    h = hyperparameters or Hyperparameters()
    return descent.single_step_agent(observation_space, action_space, h, network, gradient)
