"""Deep Q-networks: one-step Q-learning on replayed experience (Mnih et al. 2015, Nature 518)."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp

from ..envs import Actions, InputError, Observations, Setting, Trajectory
from . import q_learning
from .agent import Agent, AgentState, Diagnostics, Replay, hyperparameters
from .parts import settings
from .parts.networks.actor_critic import ActorCritic
from .parts.networks.torsos import Network, NetworkConfig


@hyperparameters
class Hyperparameters(q_learning.Hyperparameters):
    """DQN's settings. Batch sizes are global: they do not change with the number of devices."""

    rollout_length: settings.RolloutLength = 4
    huber: settings.Huber = 1.0
    explore_mix: settings.ExploreMix = False
    optimizer: settings.Optimizer = "adam"
    learning_rate: settings.LearningRate = 1e-4
    replay_size: Annotated[int, Setting("The number of steps that the replay buffer keeps.", 1)] = (
        100_000
    )
    replay_start: Annotated[int, Setting("Collect this many steps before learning begins.", 0)] = (
        1000
    )
    batch_size: Annotated[int, Setting("The number of replayed steps in each minibatch.", 1)] = 32
    minibatches: Annotated[int, Setting("The number of gradient steps after each rollout.", 1)] = 1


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
    if h.replay_start > h.replay_size:
        raise InputError(
            f"agent.replay_start ({h.replay_start:,}) is more than agent.replay_size "
            f"({h.replay_size:,}) can hold. Change either."
        )
    if isinstance(network, NetworkConfig) and network.memory != "none":
        raise InputError(
            "dqn replays single steps, from which no memory can be learnt. "
            "Use --agent=n_step_q, or leave out network.memory."
        )
    learner = q_learning.make(
        q_learning.one_step_targets, observation_space, action_space, h, network
    )
    model = ActorCritic.build(observation_space, action_space, network, shared=True)

    def update(
        state: AgentState, trajectory: Trajectory, key: Any, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        def step(state: AgentState, rows: Trajectory) -> tuple[AgentState, Diagnostics]:
            return q_learning.step(model, q_learning.one_step_targets, state, rows, axis_name)

        def deal(leaf: jax.Array) -> jax.Array:
            # In turn, as cards are dealt, so that a minibatch is the same on any number of shards.
            return jnp.moveaxis(leaf.reshape(len(leaf), -1, h.minibatches, *leaf.shape[2:]), 2, 0)

        hands = jax.tree.map(
            deal, trajectory._replace(version=None, first_carry=None, first_return=())
        )
        state, diagnostics = jax.lax.scan(step, state, hands)
        return state, jax.tree.map(jnp.mean, diagnostics)

    replay = Replay(h.replay_size, h.replay_start, h.batch_size, h.minibatches, model.observe)
    return learner._replace(update=update, phases=None, replay=replay)
