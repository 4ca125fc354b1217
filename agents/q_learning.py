"""One-step Q-learning, Sarsa and n-step Q-learning (Mnih et al. 2016, arXiv:1602.01783).

They differ only in their targets. Double Q is from van Hasselt et al. 2016 (arXiv:1509.06461), and
dueling heads are from Wang et al. 2016 (arXiv:1511.06581).
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax

from ..envs import Actions, Observations, Setting, Trajectory
from .agent import Agent, AgentState, hyperparameters
from .parts import exploration, settings
from .parts.action_values import (
    ActionValueSettings,
    epsilon_greedy_policy,
    huber_loss,
    require_discrete,
    value_of,
)
from .parts.distributions import MASKED, is_allowed
from .parts.gradients import descent
from .parts.gradients.unrolls import single_step, unroll_gradient
from .parts.networks.actor_critic import ActorCritic, Model
from .parts.networks.torsos import Network
from .parts.returns import generalized_advantages
from .parts.width import Width, with_one_step
from .types import Diagnostics, Params, PRNGKey
from .variant import Variant

Targets = Callable[[Trajectory, jax.Array, jax.Array, Any], jax.Array]
"""(trajectory, the target network's Q, the Q that chooses greedy actions, gamma) -> targets

Each Q is [time + 1, env, action], and the targets are [time, env]."""


@hyperparameters
class Hyperparameters(ActionValueSettings):
    """The Q-learners' settings."""

    target_every: Annotated[
        int,
        Setting("Copy the online network to the target network every this many gradient steps.", 1),
    ] = 2000
    double_q: Annotated[
        bool, Setting("Use double Q-learning: the online network chooses the target's action.")
    ] = False
    dueling: Annotated[
        bool,
        Setting(
            "Use a dueling network: Q is the state's value plus the action's advantage.",
            shapes_networks=True,
        ),
    ] = False
    huber: settings.Huber = 0.0
    epsilon_in_root: settings.EpsilonInRoot = True
    scale_rewards: settings.ScaleRewards = False

    def at_width(self, width: Width) -> dict[str, Any]:
        """The settings that follow from another number of environments."""
        changes = with_one_step(self, width, shortest=4)
        growth = width.doublings(self, changes["rollout_length"])
        return changes | {"target_every": max(self.target_every // growth, 1)}


def one_step_targets(
    rows: Trajectory, q: jax.Array, chooser: jax.Array, gamma: jax.typing.ArrayLike
) -> jax.Array:
    """The reward, and the value of the best action after it."""
    return _returns(rows, value_of(q, chooser.argmax(-1)), gamma, 0.0)


def n_step_targets(
    rows: Trajectory, q: jax.Array, chooser: jax.Array, gamma: jax.typing.ArrayLike
) -> jax.Array:
    """The rewards to the end of the rollout or the episode, and the best action's value there."""
    return _returns(rows, value_of(q, chooser.argmax(-1)), gamma, 1.0)


def sarsa_targets(
    rows: Trajectory, q: jax.Array, chooser: jax.Array, gamma: jax.typing.ArrayLike
) -> jax.Array:
    """The reward, and the value of the action that was taken next.

    At the end of a rollout and at a time limit there is none, and its expectation stands in.
    """
    epsilon = exploration.epsilon_of(rows.behaviour)
    at_random = q.mean(-1, where=is_allowed(q))
    expected = (1 - epsilon) * value_of(q, chooser.argmax(-1))[1:] + epsilon * at_random[1:]
    taken = jnp.where(rows.valid[1:], value_of(q[1:-1], rows.action[1:]), expected[:-1])
    value = jnp.concatenate([jnp.zeros_like(expected[:1]), taken, expected[-1:]])
    return _returns(rows, value, gamma, 0.0)


def action_values(h: Hyperparameters, head: Any, value: jax.Array) -> jax.Array:
    """[..., action]. The policy's head gives them; the critic's serves only for `dueling`."""
    q, allowed = head.logits, is_allowed(head.logits)
    if not h.dueling:
        return q
    return jnp.where(
        allowed, value[..., None] + q - q.mean(-1, keepdims=True, where=allowed), MASKED
    )


def gradient(
    targets: Targets, net: Model, state: AgentState, trajectory: Trajectory
) -> tuple[Params, Diagnostics]:
    """The gradient of the mean error against `targets`."""
    h: Hyperparameters = state.hyperparameters

    def losses(head: Any, value: jax.Array, rows: Trajectory) -> tuple[jax.Array, Diagnostics]:
        online = action_values(h, head, value)
        held = action_values(h, *net.unroll(state.target, rows))
        target = targets(rows, held, online if h.double_q else held, h.gamma)
        q = value_of(online[:-1], rows.action)
        loss = huber_loss(q - target, h.huber)
        return loss, {
            "q_loss": loss,
            "q": q,
            "explore_rate": exploration.epsilon_of(rows.behaviour),
        }

    return unroll_gradient(net, state, trajectory, losses)


def copy_to_target_if_due(state: AgentState) -> AgentState:
    due = state.version % state.hyperparameters.target_every == 0
    return state._replace(target=optax.tree.where(due, state.params, state.target))


def copy_to_target(state: AgentState) -> AgentState:
    return state._replace(target=state.params)


def make(
    targets: Targets,
    observation_space: Observations,
    action_space: Actions,
    hyperparameters: Hyperparameters | None = None,
    network: Network | None = None,
    variant: Variant = Variant(),
) -> Agent:
    """Build a Q-learner, whose `targets` are one of this module's three."""
    h = hyperparameters or Hyperparameters()
    require_discrete(action_space)
    variant.refuse("a Q-learner", "advantages")
    model = ActorCritic.build(observation_space, action_space, network, True, variant)
    step, phases = single_step(model, functools.partial(gradient, targets))

    def init(key: PRNGKey) -> AgentState:
        return copy_to_target(descent.initial_state(model, h, key))

    def update(
        state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        state, diagnostics = step(state, trajectory, key, axis_name)
        return copy_to_target_if_due(state), diagnostics

    phases = phases._replace(refresh=copy_to_target, refresh_every=h.target_every)
    act, carry = epsilon_greedy_policy(model, functools.partial(action_values, h))
    return model.agent(h, init, update, act=act, initial_carry=carry, phases=phases)


def _returns(
    rows: Trajectory, value: jax.Array, gamma: jax.typing.ArrayLike, trace_lambda: float
) -> jax.Array:
    return value[:-1] + generalized_advantages(rows, value, gamma, trace_lambda)
