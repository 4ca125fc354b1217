"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016, arXiv:1602.01783)."""

import jax

from ..envs import Actions, Observations, Trajectory
from .agent import Agent, AgentState, hyperparameters
from .parts import settings
from .parts.gradients import descent
from .parts.gradients.unrolls import actor_critic_gradient
from .parts.networks.actor_critic import Model
from .parts.networks.torsos import Network
from .parts.returns import generalized_advantages
from .types import Diagnostics, Params
from .variant import Variant


@hyperparameters
class Hyperparameters(descent.DescentSettings):
    """A2C's settings. With `gae_lambda` 1, targets are the paper's n-step returns."""

    gae_lambda: settings.Lambda = 1.0
    entropy_bonus: settings.EntropyBonus = 0.01
    value_weight: settings.ValueWeight = 0.5
    shared_torso: settings.SharedTorso = False
    rate_decay: settings.RateDecay = 0.0


def gradient(net: Model, state: AgentState, trajectory: Trajectory) -> tuple[Params, Diagnostics]:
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
    variant: Variant = Variant(),
) -> Agent:
    """Build an A2C agent.

    Args:
        observation_space: The environment's.
        action_space: The environment's.
        hyperparameters: By default those of `Hyperparameters()`.
        network: A `NetworkConfig`, or a Flax module that gives features.
        variant: What to do differently.
    """
    h = hyperparameters or Hyperparameters()
    return descent.single_step_agent(observation_space, action_space, h, network, variant, gradient)
