"""A policy and a critic, with the normalisers between them and the environment."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from ....envs import ACTION_MASK, Actions, Box, InputError, Observations, Space, Trajectory
from ...agent import AgentState
from .. import chunks
from ..distributions import Distribution
from ..normalize import Moments, initial_observation_moments, moments, observation_encoder
from ..returns import returns_so_far
from ..sampling import flatten
from .heads import Critic, Policy
from .recurrence import Recurrent, Windows, swap_axes
from .torsos import Network, as_config, make_torso


class Model(NamedTuple):
    """The networks as functions of (parameters, raw observations), and how to run them.

    Observations are [row, ...] or, if `recurrent`, `Windows`, which give [row, step, ...] results.
    """

    forward: Callable[[Any, Any], tuple[Distribution, jax.Array, Any]]
    """The policy, the value and the carry after each step, from all the parameters."""
    policy: Callable[[Any, Any], Distribution]
    """From `params["policy"]`."""
    value: Callable[[Any, Any], jax.Array]
    """From `params["critic"]`, where the critic has a torso of its own."""
    chunk_size: int
    axis_name: str | None
    recurrent: bool

    def heads(self, params: Any, observation: Any) -> tuple[Distribution, jax.Array]:
        return self.forward(params, observation)[:2]

    def step(
        self, params: Any, carry: Any, observation: Any
    ) -> tuple[Distribution, jax.Array, Any]:
        """`forward` for one step of [env, ...] observations."""
        if not self.recurrent:
            return *self.heads(params, observation), carry
        outputs = self.forward(params, Windows.of_one_step(observation, carry))
        return jax.tree.map(lambda leaf: leaf[:, 0], outputs)

    def unroll(self, params: Any, trajectory: Trajectory) -> tuple[Distribution, jax.Array]:
        """`heads` at each of a trajectory's observations, as [time + 1, env, ...]."""
        if self.recurrent:
            return swap_axes(self.heads(params, Windows.whole(trajectory)))
        outputs, length = self.heads(params, flatten(trajectory.observation)), len(trajectory.valid)
        return jax.tree.map(lambda leaf: leaf.reshape(length + 1, -1, *leaf.shape[1:]), outputs)

    def over_chunks(self, function: Callable[..., Any], rows: Any, weight: jax.Array) -> Any:
        return chunks.over_chunks(function, rows, weight, self.chunk_size, self.axis_name)


class ActorCritic(NamedTuple):
    """Two networks or, if `shared`, a critic that is a head on the policy's torso."""

    policy: Policy
    critic: Critic
    observation_space: Observations
    shared: bool

    @staticmethod
    def build(
        observations: Observations, actions: Actions, network: Network | None, shared: bool = False
    ) -> "ActorCritic":
        config = as_config(network)
        if config.critic_width != 1 and (shared or isinstance(config.module, nn.Module)):
            cause = "shares the policy's torso" if shared else "has your own module as its torso"
            raise InputError(
                f"network.critic_width is {config.critic_width}, but this critic {cause}. "
                "Use --network.critic_width=1."
            )

        def torso(width: float) -> nn.Module:
            layers = make_torso(config, observations, width)
            recurrent = config.memory != "none"
            return Recurrent(layers, config.memory, config.memory_size) if recurrent else layers

        policy = Policy(torso(1.0), actions, config.log_std)
        critic = Critic(None if shared else torso(config.critic_width))
        return ActorCritic(policy, critic, observations, shared)

    @property
    def recurrent(self) -> bool:
        return isinstance(self.policy.torso, Recurrent)

    @property
    def initial_carry(self) -> Any:
        """One environment's memory at the start of an episode."""
        if not isinstance(torso := self.policy.torso, Recurrent):
            return ()
        first = torso.initial_carry()
        return {"policy": first, "critic": () if self.shared else first}

    def blank_row(self) -> Any:
        """An input for the networks, with one row of zeros."""
        rows = blank_rows(self.observation_space)
        if self.recurrent:
            return Windows.of_one_step(rows, jax.tree.map(jnp.atleast_2d, self.initial_carry))
        return rows

    def init(
        self, hyperparameters: Any, init_optimizer: Callable[[Any], Any], key: jax.Array
    ) -> AgentState:
        space = self.observation_space
        statistics = initial_statistics(space)
        encode = observation_encoder(space, statistics["observation"], clip=False)
        rows = self.blank_row()

        # On a CPU, the batched QRs of orthogonal weights can deadlock XLA's threads (jax 0.10).
        @sequential_vmap
        def draw(key: jax.Array) -> Any:
            policy_key, critic_key = jax.random.split(key)
            inputs = _inputs(encode, rows, "policy")
            outputs, policy = self.policy.init_with_output(policy_key, inputs)
            critic = self.critic.init(critic_key, outputs[1] if self.shared else inputs)
            return {"policy": policy["params"], "critic": critic["params"]}

        params, hyperparameters = jax.tree.map(
            lambda leaf: jnp.asarray(leaf, statistics["return"].mean.dtype),
            (draw(key), hyperparameters),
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

        def policy(params: Any, rows: Any) -> Any:
            raw = rows.observation if self.recurrent else rows
            mask = raw.get(ACTION_MASK) if isinstance(space, dict) else None
            return self.policy.apply({"params": params}, _inputs(encode, rows, "policy"), mask)

        def critic(params: Any, rows: Any, features: Any = None) -> Any:
            inputs = features if self.shared else _inputs(encode, rows, "critic")
            return self.critic.apply({"params": params}, inputs)

        def forward(params: Any, rows: Any) -> tuple[Distribution, jax.Array, Any]:
            distribution, features, policy_carries = policy(params["policy"], rows)
            value, critic_carries = critic(params["critic"], rows, features)
            return distribution, value, {"policy": policy_carries, "critic": critic_carries}

        return Model(
            forward,
            lambda params, rows: policy(params, rows)[0],
            lambda params, rows: critic(params, rows)[0],
            chunk_size_for(space, h),
            axis_name,
            self.recurrent,
        )

    def act(
        self, state: AgentState, carry: Any, observation: Any, keys: Any, greedy: bool = False
    ) -> tuple[jax.Array, Distribution, Any]:
        net = self.bind(state)
        if self.recurrent:  # The critic has to remember too.
            policy, _, carry = net.step(state.params, carry, observation)
        else:
            policy = net.policy(state.params["policy"], observation)
        action = policy.mode() if greedy else jax.vmap(type(policy).sample)(policy, keys)
        return action, policy, carry

    def observe(
        self, state: AgentState, trajectory: Trajectory, axis_name: str | None
    ) -> AgentState:
        """Add a trajectory's valid rows to the running statistics."""
        return observe(self.observation_space, state, trajectory, axis_name)


def blank_rows(space: Observations) -> Any:
    """Observations with one row of zeros."""
    return jax.tree.map(lambda part: jnp.zeros((1, *part.shape), part.dtype), space)


def chunk_size_for(space: Observations, h: Any) -> int:
    """How many rows a network takes at once: the hyperparameters' choice, or one by their size."""
    row_size = sum(math.prod(part.shape) for part in jax.tree.leaves(space))
    return h.chunk_size or chunks.default_chunk_size(row_size)


def initial_statistics(space: Observations) -> dict[str, Any]:
    return {"observation": initial_observation_moments(space), "return": Moments.initial()}


def observe(
    space: Observations, state: AgentState, trajectory: Trajectory, axis_name: str | None
) -> AgentState:
    """`ActorCritic.observe`, for any agent whose state has these statistics."""
    h = state.hyperparameters
    weight = trajectory.valid.ravel().astype(state.statistics["return"].mean.dtype)

    def counted(part: Space, rows: jax.Array) -> jax.Array | None:
        return rows[: len(weight)] if h.normalize_observations and isinstance(part, Box) else None

    seen = {
        "observation": jax.tree.map(counted, space, flatten(trajectory.observation)),
        "return": returns_so_far(trajectory, h.gamma)[0].ravel() if h.scale_rewards else None,
    }
    if not (leaves := jax.tree.leaves(seen)):
        return state
    row_size = sum(math.prod(rows.shape[1:]) for rows in leaves)
    merged = jax.tree.map(
        lambda old, new: old if new is None else old.merge(new),
        {name: state.statistics[name] for name in seen},
        moments(seen, weight, axis_name, chunks.default_chunk_size(row_size)),
        is_leaf=lambda node: isinstance(node, Moments),
    )
    return state._replace(statistics=state.statistics | merged)


def _inputs(encode: Callable[[Any], Any], rows: Any, network: str) -> Any:
    """What the policy's or the critic's torso is given."""
    if not isinstance(rows, Windows):
        return encode(rows)
    return Windows(encode(flatten(rows.observation)), rows.continues, rows.carry[network])


def return_carrier(h: Any) -> Callable[[AgentState, Trajectory], jax.Array] | None:
    """The `Agent.last_return` of an agent with these hyperparameters."""
    if not (h.scale_rewards and h.carry_returns):
        return None
    return lambda state, trajectory: returns_so_far(trajectory, state.hyperparameters.gamma)[1]


def reward_scale(state: AgentState) -> jax.Array:
    """What rewards are divided by: the root mean square of the discounted return.

    The deviation, which others use, is zero where every return is the same.
    """
    returns = state.statistics["return"]
    mean_square = returns.variance + returns.mean**2
    return jnp.sqrt(jnp.where(mean_square > 0, mean_square, 1))
