"""Deep Q-networks: Q-learning on replayed experience (Mnih et al. 2015, Nature 518).

The exploration rate for each environment is Ape-X's (Horgan et al. 2018, arXiv:1803.00933).
"""

import dataclasses
import functools
from typing import Annotated, Any

import jax

from ..envs import Actions, Observations, Setting, Trajectory
from . import q_learning
from .agent import Agent, AgentState, hyperparameters
from .parts import exploration, settings
from .parts.action_values import huber_loss, value_of
from .parts.gradients import descent
from .parts.networks.actor_critic import ActorCritic, Model
from .parts.networks.torsos import Network
from .parts.transitions import Transitions, describe_replay, over_minibatches
from .parts.width import Width, with_replay
from .types import Diagnostics, Observation, Params, PRNGKey

_APEX_HIGHEST, _APEX_SPREAD = 0.4, 7


@hyperparameters
class Hyperparameters(q_learning.Hyperparameters):
    """DQN's settings. Batch sizes are global: they do not change with the number of devices."""

    rollout_length: settings.RolloutLength = 4
    huber: settings.Huber = 1.0
    explore_mix: settings.ExploreMix = False
    optimizer: settings.Optimizer = "adam"
    learning_rate: settings.LearningRate = 1e-4
    replay_size: settings.ReplaySize = 100_000
    replay_start: settings.ReplayStart = 1000
    batch_size: settings.ReplayBatchSize = 32
    minibatches: settings.ReplayMinibatches = 1
    n_step: settings.NStep = 1
    prioritized: settings.Prioritized = False
    priority_exponent: settings.PriorityExponent = 0.6
    importance_exponent: settings.ImportanceExponent = 0.4
    importance_rise: settings.ImportanceRise = dataclasses.field(default=1.0, kw_only=True)
    explore_by_env: Annotated[
        bool,
        Setting(
            "In training, replace explore_final by Ape-X's rates, from 0.4 in the first "
            "environment to 0.4^8 in the last."
        ),
    ] = False

    def at_width(self, width: Width) -> dict[str, Any]:
        """The settings that follow from another number of environments."""
        return with_replay(self, width)


def losses(
    net: Model, state: AgentState, params: Params, rows: Transitions
) -> tuple[jax.Array, Diagnostics, jax.Array]:
    """Each row's loss, diagnostics and error."""
    h: Hyperparameters = state.hyperparameters

    def values(params: Params, observation: Observation) -> jax.Array:
        return q_learning.action_values(h, *net.heads(params, observation))

    next_q = values(state.target, rows.next_observation)
    chooser = values(state.params, rows.next_observation) if h.double_q else next_q
    target = rows.reward + rows.discount * value_of(next_q, chooser.argmax(-1))
    q = value_of(values(params, rows.observation), rows.action)
    loss = huber_loss(q - target, h.huber)
    is_replayed = isinstance(rows.behaviour, jax.Array)  # The buffer keeps only the rate.
    rate = rows.behaviour if is_replayed else exploration.epsilon_of(rows.behaviour)
    return loss, {"q_loss": loss, "q": q, "explore_rate": rate}, q - target


def step(state: AgentState, gradient: Params) -> tuple[AgentState, Diagnostics]:
    state, diagnostics = descent.next_version(state, gradient)
    return q_learning.copy_to_target_if_due(state), diagnostics


def with_apex_rates(state: AgentState, position: jax.Array) -> AgentState:
    rates = _APEX_HIGHEST ** (1 + _APEX_SPREAD * position)
    return state._replace(
        hyperparameters=dataclasses.replace(state.hyperparameters, explore_final=rates)
    )


def make(
    observation_space: Observations,
    action_space: Actions,
    hyperparameters: Hyperparameters | None = None,
    network: Network | None = None,
) -> Agent:
    """Build a DQN agent. Its `update` takes a trajectory with a replayed step in each column.

    The update leaves the normalisers alone, as a replayed step would count many times. Give each
    trajectory that is collected to `replay.observe`. It draws no random numbers either.
    """
    h = hyperparameters or Hyperparameters()
    learner = q_learning.make(
        q_learning.one_step_targets, observation_space, action_space, h, network
    )
    model = ActorCritic.build(observation_space, action_space, network, shared=True)

    def update(
        state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        net, rows = model.bind(state, axis_name), Transitions.of(state, trajectory)
        bound = functools.partial(losses, net)
        return over_minibatches(bound, step, state, rows, h.minibatches, net.chunk_size, axis_name)

    return learner._replace(
        update=update,
        replay=describe_replay(h, network, model.observe)._replace(
            keep_of_behaviour=exploration.epsilon_of
        ),
        vary_by_env=with_apex_rates if h.explore_by_env else None,
    )
