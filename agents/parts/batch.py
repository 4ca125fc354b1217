"""A trajectory as independent rows, with the advantages and targets that are learnt from."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from ...envs import Trajectory
from ..agent import AgentState
from .actor_critic import Model, reward_scale
from .distributions import Distribution
from .normalize import moments
from .returns import explained_variance, generalized_advantages
from .sampling import flatten


class Batch(NamedTuple):
    """A trajectory's transitions, with leaves flattened to [time * env, ...]."""

    observation: Any
    action: jax.Array
    behaviour: Distribution
    advantage: jax.Array
    """Normalised over the valid rows of every shard."""
    value: jax.Array
    target: jax.Array
    """The lambda-return, which like `value` is in units of scaled reward."""
    weight: jax.Array
    """1 for real transitions, else 0."""

    def log_ratio(self, policy: Distribution, other: Distribution) -> jax.Array:
        """How much likelier `policy` makes each row's action; 0 where the row is not real."""
        difference = policy.log_prob(self.action) - other.log_prob(self.action)
        return jnp.where(self.weight > 0, difference, 0)


def estimate_advantages(
    net: Model, state: AgentState, trajectory: Trajectory
) -> tuple[Batch, Distribution, jax.Array]:
    """The batch, the state's policy at each of its rows, and the critic's explained variance."""
    h, (length, num_envs) = state.hyperparameters, trajectory.valid.shape
    chex.assert_tree_shape_prefix(trajectory.observation, (length + 1, num_envs))
    observation = flatten(trajectory.observation)
    _, (policy, value) = net.over_chunks(
        lambda rows, _: (None, net.heads(state.params, rows)),
        observation,
        jnp.ones((length + 1) * num_envs),
    )
    scaled = trajectory._replace(reward=trajectory.reward / reward_scale(state))
    advantage = generalized_advantages(
        scaled, value.reshape(length + 1, num_envs), h.gamma, h.gae_lambda
    ).ravel()
    observation, policy, value = jax.tree.map(
        lambda leaf: leaf[:-num_envs], (observation, policy, value)
    )
    target, weight = value + advantage, trajectory.valid.ravel().astype(value.dtype)
    errors, targets = moments((advantage, target), weight, net.axis_name)
    normalized = (advantage - errors.mean) * jax.lax.rsqrt(errors.variance + 1e-12)
    action, behaviour = flatten((trajectory.action, trajectory.behaviour))
    batch = Batch(observation, action, behaviour, normalized, value, target, weight)
    return batch, policy, explained_variance(targets.variance, errors.variance)
