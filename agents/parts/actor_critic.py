"""A policy and a critic, with the normalisers between them and the environment."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ...envs import Trajectory
from ...envs.spaces import Box, Space
from ..agent import AgentState
from . import chunks
from .distributions import Distribution
from .networks import Critic, Network, NetworkConfig, Policy, make_torso
from .normalize import Moments, initial_observation_moments, moments, observation_encoder
from .returns import generalized_advantages, returns_so_far

# The learning rate is applied apart, as it is a traced hyperparameter.
CRITIC_OPTIMIZER = optax.flatten(optax.scale_by_adam(eps=1e-5))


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


class Model(NamedTuple):
    """The networks as functions of (parameters, raw observations), and how to run them."""

    policy: Callable[[Any, Any], Distribution]
    value: Callable[[Any, Any], jax.Array]
    chunk_size: int
    axis_name: str | None

    def over_chunks(self, function: Callable[..., Any], rows: Any, weight: jax.Array) -> Any:
        return chunks.over_chunks(function, rows, weight, self.chunk_size, self.axis_name)

    def batch(self, state: AgentState, trajectory: Trajectory) -> Batch:
        """Estimate advantages and the critic's targets."""
        h, (length, num_envs) = state.hyperparameters, trajectory.valid.shape
        chex.assert_tree_shape_prefix(trajectory.observation, (length + 1, num_envs))
        observation = _flatten(trajectory.observation)
        _, value = self.over_chunks(
            lambda rows, _: (None, self.value(state.params["critic"], rows)),
            observation,
            jnp.ones((length + 1) * num_envs),
        )
        scaled = trajectory._replace(reward=trajectory.reward / reward_scale(state))
        advantage = generalized_advantages(
            scaled, value.reshape(length + 1, num_envs), h.gamma, h.gae_lambda
        ).ravel()
        observation, value = jax.tree.map(lambda leaf: leaf[:-num_envs], (observation, value))
        weight = trajectory.valid.ravel().astype(value.dtype)
        spread = moments(advantage, weight, self.axis_name)
        normalized = (advantage - spread.mean) * jax.lax.rsqrt(spread.variance + 1e-12)
        action, behaviour = _flatten((trajectory.action, trajectory.behaviour))
        return Batch(observation, action, behaviour, normalized, value, value + advantage, weight)


class ActorCritic(NamedTuple):
    """Two networks of one shape that share no parameters."""

    policy: nn.Module
    critic: nn.Module
    observation_space: Space

    @staticmethod
    def build(observations: Space, actions: Space, network: Network | None) -> "ActorCritic":
        torso = make_torso(network or NetworkConfig(), observations)
        return ActorCritic(Policy(torso, actions), Critic(torso), observations)

    def init(self, hyperparameters: Any, key: jax.Array) -> AgentState:
        space = self.observation_space
        statistics = {
            "observation": initial_observation_moments(space),
            "return": Moments.initial(),
        }
        encode = observation_encoder(space, statistics["observation"], clip=False)
        inputs = encode(jnp.zeros((1, *space.shape), space.dtype))
        policy_key, critic_key = jax.random.split(key)
        params = {
            "policy": self.policy.init(policy_key, inputs)["params"],
            "critic": self.critic.init(critic_key, inputs)["params"],
        }
        params, hyperparameters = jax.tree.map(
            lambda leaf: jnp.asarray(leaf, inputs.dtype), (params, hyperparameters)
        )
        optimizer = CRITIC_OPTIMIZER.init(params["critic"])
        progress, version = jnp.zeros(()), jnp.zeros((), jnp.int32)
        return AgentState(params, optimizer, statistics, hyperparameters, progress, version)

    def bind(self, state: AgentState, axis_name: str | None = None) -> Model:
        """The networks behind the state's observation normaliser."""
        h, space = state.hyperparameters, self.observation_space
        encode = observation_encoder(
            space, state.statistics["observation"], clip=h.normalize_observations
        )

        def on_observations(module: nn.Module) -> Callable[[Any, Any], Any]:
            return lambda params, observation: module.apply({"params": params}, encode(observation))

        chunk_size = h.chunk_size or chunks.default_chunk_size(math.prod(space.shape))
        return Model(
            on_observations(self.policy), on_observations(self.critic), chunk_size, axis_name
        )

    def act(
        self, state: AgentState, carry: Any, observation: Any, keys: Any, greedy: bool = False
    ) -> tuple[jax.Array, Distribution, Any]:
        policy = self.bind(state).policy(state.params["policy"], observation)
        action = policy.mode() if greedy else jax.vmap(type(policy).sample)(policy, keys)
        return action, policy, carry

    def observe(
        self, state: AgentState, trajectory: Trajectory, axis_name: str | None
    ) -> AgentState:
        """Add a trajectory's valid rows to the running statistics."""
        h, statistics = state.hyperparameters, dict(state.statistics)
        weight = trajectory.valid.ravel().astype(statistics["return"].mean.dtype)
        seen = {}
        if h.normalize_observations and isinstance(self.observation_space, Box):
            seen["observation"] = _flatten(trajectory.observation)[: len(weight)]
        if h.scale_rewards:
            seen["return"] = returns_so_far(trajectory, h.gamma).ravel()
        for name, rows in seen.items():
            chunk_size = chunks.default_chunk_size(math.prod(rows.shape[1:]))
            statistics[name] = statistics[name].merge(moments(rows, weight, axis_name, chunk_size))
        return state._replace(statistics=statistics)


def reward_scale(state: AgentState) -> jax.Array:
    """What rewards are divided by: the root mean square of the discounted return.

    The deviation, which others use, is zero where every return is the same.
    """
    returns = state.statistics["return"]
    mean_square = returns.variance + returns.mean**2
    return jnp.sqrt(jnp.where(mean_square > 0, mean_square, 1))


def _flatten(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.reshape(leaf, (-1, *leaf.shape[2:])), tree)
