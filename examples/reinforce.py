"""A new agent in one file: REINFORCE with a learnt baseline (Williams 1992). From this folder:

    shoal train --agent=reinforce:REINFORCE --env=CartPole-v1 --steps=200k --devices=2

Its settings become flags, such as --agent.learning_rate, and a sweep can vmap over the floats.
"""

import functools
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax

from shoal.agents import Agent, AgentState, Algorithm, NetworkConfig, hyperparameters
from shoal.agents.parts import ActorCritic, all_mean, generalized_advantages, varying
from shoal.envs import Setting, Trajectory

ADAM = optax.scale_by_adam()


@hyperparameters
class Hyperparameters:
    rollout_length: Annotated[int, Setting("Steps of each environment per update.", 1)] = 256
    gamma: Annotated[float, Setting("Discount.", 0, below=1)] = 0.99
    learning_rate: Annotated[float, Setting("Adam's step size.", above=0)] = 5e-3
    # `ActorCritic` reads these three.
    normalize_observations: bool = True
    scale_rewards: bool = False
    chunk_size: int = 0


def update(
    model: ActorCritic,
    state: AgentState,
    trajectory: Trajectory,
    key: jax.Array,
    axis_name: str | None = None,
) -> tuple[AgentState, dict[str, jax.Array]]:
    """On several devices, each has its own environments' columns of the trajectory."""
    h, state = state.hyperparameters, model.observe(state, trajectory, axis_name)
    # Returns then have the size of one reward. The baseline fits larger ones too slowly.
    trajectory = trajectory._replace(reward=(1 - h.gamma) * trajectory.reward)

    def total_loss(params: Any) -> jax.Array:
        policy, value = model.bind(state).unroll(params, trajectory)
        policy = jax.tree.map(lambda leaf: leaf[:-1], policy)  # The last row has no action.
        baseline = jax.lax.stop_gradient(value)
        advantage = generalized_advantages(trajectory, baseline, h.gamma, 1.0)
        error = baseline[:-1] + advantage - value[:-1]
        loss = -policy.log_prob(trajectory.action) * advantage + 0.5 * error**2
        return jnp.sum(loss, where=trajectory.valid)

    # All that distributes it: sums on this device, and then one mean over every device's rows.
    sums = jax.value_and_grad(total_loss)(varying(state.params, axis_name))
    loss, gradient = all_mean(sums, trajectory.valid.sum(dtype=float), axis_name)

    direction, optimizer = ADAM.update(gradient, state.optimizer)
    params = optax.tree.add_scale(state.params, -h.learning_rate, direction)
    state = state._replace(params=params, optimizer=optimizer, version=state.version + 1)
    return state, {"loss": loss, "gradient_norm": optax.tree.norm(gradient)}


def make(observations: Any, actions: Any, h: Hyperparameters, network: NetworkConfig) -> Agent:
    model = ActorCritic.build(observations, actions, network)
    init = functools.partial(model.init, h, ADAM.init)
    return Agent(init, model.act, functools.partial(update, model), model.initial_carry)


REINFORCE = Algorithm("REINFORCE with a baseline", Hyperparameters, make)
