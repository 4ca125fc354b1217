"""Gradient descent on all the parameters, with the optimiser that the hyperparameters name."""

import math

import jax
import jax.numpy as jnp
import optax

from ...agent import AgentState, OptimizerRule, hyperparameters
from ...types import Diagnostics, Params, PRNGKey
from .. import settings
from ..networks.actor_critic import ActorCritic

ADAM_DECAYS, RMSPROP_DECAY = (0.9, 0.999), 0.99


@hyperparameters
class DescentSettings:
    """The settings of every agent that descends one loss. Each may change their defaults."""

    rollout_length: settings.RolloutLength = 5
    gamma: settings.Gamma = 0.99
    optimizer: settings.Optimizer = "rmsprop"
    learning_rate: settings.LearningRate = 7e-4
    rate_decay: settings.RateDecay = 1.0
    epsilon: settings.Epsilon = 1e-5
    epsilon_in_root: settings.EpsilonInRoot = False
    max_gradient_norm: settings.MaxGradientNorm = 0.5
    normalize_observations: settings.NormalizeObservations = True
    scale_rewards: settings.ScaleRewards = True
    chunk_size: settings.ChunkSize = 0
    measure_noise: settings.MeasureNoise = False


def _direction(h: DescentSettings) -> optax.GradientTransformation:
    if h.optimizer == "adam":
        return optax.flatten(optax.scale_by_adam(*ADAM_DECAYS, h.epsilon))
    inside = h.epsilon_in_root
    rmsprop = optax.scale_by_rms(
        RMSPROP_DECAY, h.epsilon, eps_in_sqrt=inside, bias_correction=not inside
    )
    return optax.flatten(rmsprop)


def optimizer_rule(state: AgentState) -> OptimizerRule:
    """What `gradient_step` does, for Hogwild, which takes the same steps in place."""
    h = state.hyperparameters
    epsilon, max_norm = float(h.epsilon), float(h.max_gradient_norm) or math.inf
    if h.optimizer == "adam":
        return OptimizerRule(*ADAM_DECAYS, epsilon, False, max_norm)
    return OptimizerRule(None, RMSPROP_DECAY, epsilon, h.epsilon_in_root, max_norm)


def initial_state(model: ActorCritic, h: DescentSettings, key: PRNGKey) -> AgentState:
    """An agent's `init` once `model` and `h` are bound, with the optimiser of `gradient_step`."""
    return model.init(h, _direction(h).init, key)


def learning_rate(state: AgentState) -> jax.Array:
    return state.hyperparameters.learning_rate


def gradient_step(state: AgentState, gradient: Params) -> tuple[AgentState, jax.Array]:
    """Clip a loss's gradient, and take one step of Adam or RMSProp down it.

    Args:
        state: From `initial_state`, with settings that derive from `DescentSettings`.
        gradient: In all of its `params`, and the same on every shard.

    Returns:
        The new state, and the gradient's norm before clipping.
    """
    h, norm = state.hyperparameters, jnp.asarray(optax.tree.norm(gradient))
    too_long = (h.max_gradient_norm > 0) & (norm > h.max_gradient_norm)
    gradient = optax.tree.scale(jnp.where(too_long, h.max_gradient_norm / norm, 1), gradient)
    direction, optimizer = _direction(h).update(gradient, state.optimizer)
    params = optax.tree.add_scale(state.params, -learning_rate(state), direction)
    return state._replace(params=params, optimizer=optimizer), norm


def next_version(state: AgentState, gradient: Params) -> tuple[AgentState, Diagnostics]:
    """Apply a gradient, count that as a new version of the policy, and describe the step."""
    state, norm = gradient_step(state, gradient)
    diagnostics = {"gradient_norm": norm, "learning_rate": learning_rate(state)}
    return state._replace(version=state.version + 1), diagnostics
