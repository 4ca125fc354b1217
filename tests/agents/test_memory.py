"""Recurrent networks, against plain loops over their cells."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import (
    ACTIONS,
    KEY,
    LENGTH,
    NUM_ENVS,
    PLAIN,
    SOLVED,
    assert_close,
    moved,
    sharded,
    small_agent,
    uneven_trajectory,
)
from jax.flatten_util import ravel_pytree

from shoal.agents import NetworkConfig, fisher_vector_product
from shoal.agents.parts import ActorCritic
from shoal.agents.parts.batch import estimate_advantages
from shoal.envs import Box, Trajectory

SLOW = pytest.mark.slow


def network(kind):
    return NetworkConfig(hidden=(2,), memory=kind, memory_size=2)


def case(kind, name="trpo", **settings):
    """An agent in mid-training, and a rollout that begins in mid-episode."""
    agent, state = small_agent(name=name, network=network(kind), **settings)
    state, rng = moved(state, 0, scale=0.7), np.random.default_rng(0)
    trajectory = uneven_trajectory(agent, state)
    carry = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), trajectory.first_carry)
    return agent, state, trajectory._replace(first_carry=carry)


def plain_log_probabilities(kind, params, trajectory, window):
    """[time, env, action], with no derivative from one window of time into the next."""
    cell, torso = {"lstm": nn.LSTMCell, "gru": nn.GRUCell}[kind](2), params["torso"]

    def step(carry, row):
        time, observation, valid = row
        carry = jax.tree.map(
            lambda leaf: jnp.where(time % window, leaf, jax.lax.stop_gradient(leaf)), carry
        )
        seen = jnp.tanh(nn.Dense(2).apply({"params": torso["torso"]["Dense_0"]}, observation))
        carry, remembered = cell.apply({"params": torso["cell"]}, carry, seen)
        logits = nn.Dense(3).apply({"params": params["Dense_0"]}, jnp.hstack([seen, remembered]))
        return jax.tree.map(lambda leaf: leaf * valid[:, None], carry), jax.nn.log_softmax(logits)

    rows = np.arange(LENGTH), trajectory.observation[:-1], trajectory.valid
    return jax.lax.scan(step, trajectory.first_carry["policy"], rows)[1]


@pytest.mark.parametrize(
    ("kind", "windows", "chunk_size"),
    [("lstm", 1, None), ("gru", 3, 20), pytest.param("lstm", 4, 7, marks=SLOW)],
)
def test_the_fisher_product_matches_the_dense_matrix(x64, kind, windows, chunk_size):
    _, state, trajectory = case(kind, **PLAIN)
    flat, unravel = ravel_pytree(state.params["policy"])
    vector = np.random.default_rng(1).normal(size=len(flat))

    def log_probabilities(flat):
        result = plain_log_probabilities(kind, unravel(flat), trajectory, LENGTH // windows)
        return result, result

    score, log_p = jax.jit(jax.jacfwd(log_probabilities, has_aux=True))(flat)
    weight = trajectory.valid / trajectory.valid.sum()
    matrix = np.einsum("te,tea,teai,teaj->ij", weight, np.exp(log_p), score, score)

    @jax.jit
    def product(state, vector):
        net = ActorCritic.build(Box((3,)), ACTIONS["categorical"], network(kind)).bind(state)
        batch = estimate_advantages(net, state, trajectory, windows)[0]
        whole = net.policy(state.params["policy"], batch.uncut(NUM_ENVS).observation)
        arguments = net.policy, state.params["policy"], batch.observation, batch.weight
        return fisher_vector_product(*arguments, chunk_size=chunk_size)(vector), whole.logits

    actual, logits = product(state, unravel(vector))
    np.testing.assert_allclose(ravel_pytree(actual)[0], matrix @ vector, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(jax.nn.log_softmax(logits).swapaxes(0, 1), log_p, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("ppo", "gru"), ("trpo", "lstm"), ("trpo", "gru")),
        *(("impala", "lstm"), ("n_step_q", "lstm"), ("pqn", "gru")),
    ],
)
@pytest.mark.slow
def test_an_update_does_not_depend_on_shards_or_chunks(x64, name, kind):
    settings = SOLVED if (name, kind) == ("trpo", "gru") else {}
    agent, state, trajectory = case(kind, name, **settings)
    expected = jax.jit(agent.update)(state, trajectory, KEY)
    agent, state, _ = case(kind, name, chunk_size=14, **settings)

    def update(state, trajectory, axis_name):
        return agent.update(state, trajectory, KEY, axis_name)

    actual = sharded("shard_map", 2, update, Trajectory.env_axes())(state, trajectory)
    assert_close((actual[0].params, actual[1]), (expected[0].params, expected[1]), 1e-8)
