"""What holds for each agent in the registry."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import KEY, assert_close, retuned, small_agent, uneven_trajectory

from shoal.agents import ALGORITHMS
from shoal.agents.parts.chunks import scale_rows

TWINS = ("a3c", "one_step_q", "n_step_q")  # Of IMPALA, and of Sarsa and DQN.
pytestmark = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in TWINS)) for name in ALGORITHMS]
)


@functools.cache
def setup(name):
    agent, state = small_agent("gaussian" if name == "sac" else "categorical", name=name)
    return agent, state, jax.jit(agent.update), uneven_trajectory(agent, state)


def test_rows_that_are_not_valid_reach_no_loss_and_no_normaliser(name):
    _, state, update, trajectory = setup(name)
    junk = trajectory._replace(
        reward=jnp.where(trajectory.valid, trajectory.reward, 1e6),
        action=scale_rows(trajectory.valid, trajectory.action),
        observation=trajectory.observation.at[:, -2:].set(1e4),
    )
    chex.assert_trees_all_equal(update(state, junk, KEY), update(state, trajectory, KEY))


@pytest.mark.parametrize("rows", [0, 1])
def test_a_batch_of_one_row_or_none_stays_finite(name, rows):
    _, state, update, trajectory = setup(name)
    valid = np.zeros_like(trajectory.valid)
    valid[:rows, 0] = True
    chex.assert_tree_all_finite(update(state, trajectory._replace(valid=valid), KEY))


def test_an_update_counts_itself_and_needs_no_second_compilation(name):
    _, state, update, trajectory = setup(name)
    new, _ = update(state, trajectory, KEY)
    assert new.version == 1
    assert [*map(jax.typeof, jax.tree.leaves(new))] == [*map(jax.typeof, jax.tree.leaves(state))]


def test_float_hyperparameters_can_be_vmapped(name):
    agent, state, update, trajectory = setup(name)
    states = [retuned(state, gamma=gamma) for gamma in (0.5, 0.99)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    together = jax.device_get(
        jax.jit(jax.vmap(agent.update, (0, None, None)))(stacked, trajectory, KEY)
    )
    for index, alone in enumerate(states):
        member = jax.tree.map(lambda leaf, index=index: leaf[index], together)
        assert_close(member[0], update(alone, trajectory, KEY)[0], 2e-3)
