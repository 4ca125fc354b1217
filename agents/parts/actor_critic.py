"""A policy and a critic, with the normalisers between them and the environment."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...envs import Trajectory
from ...envs.spaces import Box, Space
from ..agent import AgentState
from . import chunks
from .distributions import Distribution
from .networks import Critic, Network, NetworkConfig, Policy, make_torso
from .normalize import Moments, initial_observation_moments, moments, observation_encoder
from .returns import returns_so_far
from .sampling import flatten


class Model(NamedTuple):
    """The networks as functions of (parameters, raw observations), and how to run them."""

    heads: Callable[[Any, Any], tuple[Distribution, jax.Array]]
    """The policy and the value, from all the parameters."""
    policy: Callable[[Any, Any], Distribution]
    """From `params["policy"]`."""
    value: Callable[[Any, Any], jax.Array]
    """From `params["critic"]`, where the critic has a torso of its own."""
    chunk_size: int
    axis_name: str | None

    def over_chunks(self, function: Callable[..., Any], rows: Any, weight: jax.Array) -> Any:
        return chunks.over_chunks(function, rows, weight, self.chunk_size, self.axis_name)


class ActorCritic(NamedTuple):
    """Two networks of one shape or, if `shared`, a critic that is a head on the policy's torso."""

    policy: Policy
    critic: Critic
    observation_space: Space
    shared: bool

    @staticmethod
    def build(
        observations: Space, actions: Space, network: Network | None, shared: bool = False
    ) -> "ActorCritic":
        torso = make_torso(network or NetworkConfig(), observations)
        critic = Critic(None if shared else torso)
        config = network if isinstance(network, NetworkConfig) else NetworkConfig()
        return ActorCritic(Policy(torso, actions, config.log_std), critic, observations, shared)

    def init(
        self, hyperparameters: Any, init_optimizer: Callable[[Any], Any], key: jax.Array
    ) -> AgentState:
        space = self.observation_space
        statistics = {
            "observation": initial_observation_moments(space),
            "return": Moments.initial(),
        }
        encode = observation_encoder(space, statistics["observation"], clip=False)
        inputs = encode(jnp.zeros((1, *space.shape), space.dtype))
        policy_key, critic_key = jax.random.split(key)
        (_, features), policy = self.policy.init_with_output(policy_key, inputs)
        critic = self.critic.init(critic_key, features if self.shared else inputs)
        params = {"policy": policy["params"], "critic": critic["params"]}
        params, hyperparameters = jax.tree.map(
            lambda leaf: jnp.asarray(leaf, inputs.dtype), (params, hyperparameters)
        )
        optimizer, progress = init_optimizer(params), jnp.zeros(())
        version = jnp.zeros((), jnp.int32)
        return AgentState(params, optimizer, statistics, hyperparameters, progress, version)

    def bind(self, state: AgentState, axis_name: str | None = None) -> Model:
        """The networks behind the state's observation normaliser."""
        h, space = state.hyperparameters, self.observation_space
        encode = observation_encoder(
            space, state.statistics["observation"], clip=h.normalize_observations
        )

        def apply(module: Any, params: Any, inputs: jax.Array) -> Any:
            return module.apply({"params": params}, inputs)

        def heads(params: Any, observation: Any) -> tuple[Distribution, jax.Array]:
            inputs = encode(observation)
            policy, features = apply(self.policy, params["policy"], inputs)
            return policy, apply(self.critic, params["critic"], features if self.shared else inputs)

        return Model(
            heads,
            lambda params, observation: apply(self.policy, params, encode(observation))[0],
            lambda params, observation: apply(self.critic, params, encode(observation)),
            h.chunk_size or chunks.default_chunk_size(math.prod(space.shape)),
            axis_name,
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
            seen["observation"] = flatten(trajectory.observation)[: len(weight)]
        if h.scale_rewards:
            seen["return"] = returns_so_far(trajectory, h.gamma).ravel()
        if seen:
            row_size = sum(math.prod(rows.shape[1:]) for rows in seen.values())
            new = moments(seen, weight, axis_name, chunks.default_chunk_size(row_size))
            statistics |= {name: statistics[name].merge(new[name]) for name in seen}
        return state._replace(statistics=statistics)


def reward_scale(state: AgentState) -> jax.Array:
    """What rewards are divided by: the root mean square of the discounted return.

    The deviation, which others use, is zero where every return is the same.
    """
    returns = state.statistics["return"]
    mean_square = returns.variance + returns.mean**2
    return jnp.sqrt(jnp.where(mean_square > 0, mean_square, 1))
