import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import (
    ACTIONS,
    KEY,
    NETWORK,
    assert_close,
    chosen,
    moved,
    small_agent,
    uneven_trajectory,
)

from shoal.agents import q_learning
from shoal.agents.parts.distributions import Categorical
from shoal.agents.parts.networks.actor_critic import ActorCritic
from shoal.envs import Box, Trajectory
from shoal.launch.rollouts.records import first_carry

# Two steps to a termination, a reset, two to a time limit, a reset, and two to the rollout's end.
ROWS = Trajectory(
    observation=None,
    action=np.array([0, 0, 1, 1, 1, 0, 0, 0]),
    reward=np.array([1.0, 2, 99, 3, 4, 99, 5, 6]),
    terminated=np.arange(8) == 1,
    truncated=np.arange(8) == 4,
    valid=np.arange(8) % 3 != 2,
    behaviour=Categorical(np.log(np.tile([0.9, 0.1], (8, 1)))),  # Epsilon is 0.2.
    version=None,
)
Q = np.array([[7.0, 7], [2, 4], [50, 60], [7, 7], [8, 6], [10, 20], [7, 7], [12, 16], [40, 20]])


@pytest.mark.parametrize(
    ("targets", "chooser", "expected"),
    [
        (q_learning.one_step_targets, Q, [1 + 2, 2, 3 + 4, 4 + 10, 5 + 8, 6 + 20]),
        (q_learning.one_step_targets, -Q, [1 + 1, 2, 3 + 3, 4 + 5, 5 + 6, 6 + 10]),
        (q_learning.n_step_targets, Q, [1 + 1, 2, 3 + 2 + 5, 4 + 10, 5 + 3 + 10, 6 + 20]),
        (q_learning.n_step_targets, -Q, [1 + 1, 2, 3 + 2 + 2.5, 4 + 5, 5 + 3 + 5, 6 + 10]),
        # With no next action, 0.9 of the greedy one's value and 0.1 of the other's: 19 and 38.
        (q_learning.sarsa_targets, Q, [1 + 1, 2, 3 + 3, 4 + 9.5, 5 + 6, 6 + 19]),
    ],
)
def test_targets_match_values_worked_by_hand(targets, chooser, expected):
    for function in (targets, jax.jit(targets)):
        actual = function(ROWS, jnp.asarray(Q), jnp.asarray(chooser), 0.5)
        np.testing.assert_allclose(actual[ROWS.valid], expected, rtol=1e-6)


@pytest.mark.parametrize(("extras", "huber"), [(False, 0.0), (True, 1.0)])
def test_the_gradient_is_that_of_the_papers_loss(x64, extras, huber):
    settings = {"double_q": extras, "dueling": extras, "normalize_observations": False}
    agent, state = small_agent(name="one_step_q", huber=huber, chunk_size=39, **settings)
    state = moved(state, 1)._replace(target=moved(state, 2).params)
    rows = uneven_trajectory(agent, state)

    def q(params):
        def dense(layer, x):
            return x @ layer["kernel"] + layer["bias"][None, None]

        features = jnp.tanh(dense(params["policy"]["torso"]["Dense_0"], rows.observation))
        advantage, value = (
            dense(params[head]["Dense_0"], features) for head in ("policy", "critic")
        )
        return value + advantage - advantage.mean(-1, keepdims=True) if extras else advantage

    def loss(params):
        best = q(state.params if extras else state.target)[1:].argmax(-1)
        target = rows.reward + 0.99 * ~rows.terminated * chosen(q(state.target)[1:], best)
        error = abs(chosen(q(params)[:-1], rows.action) - target)[rows.valid]
        return jnp.where((error < 1) | (not huber), error**2 / 2, error - 0.5).mean()

    model = ActorCritic.build(Box((3,)), ACTIONS["categorical"], NETWORK, shared=True)
    gradient = functools.partial(q_learning.gradient, q_learning.one_step_targets)
    actual, diagnostics = jax.jit(lambda state: gradient(model.bind(state), state, rows))(state)
    expected = jax.jit(jax.value_and_grad(loss))(state.params)
    assert_close((diagnostics["q_loss"], actual), expected, 1e-10)


def test_the_target_network_is_a_copy_of_every_third_step():
    agent, state = small_agent(name="n_step_q", target_every=3)
    update, rows, history = jax.jit(agent.update), uneven_trajectory(agent, state), [state]
    for _ in range(4):
        history.append(update(history[-1], rows, KEY)[0])
    for now, copied in zip(history, (0, 0, 0, 3, 3), strict=True):
        chex.assert_trees_all_equal(now.target, history[copied].params)


def test_epsilon_is_drawn_once_an_episode_as_in_the_paper_and_annealed():
    agent, state = small_agent(name="sarsa", explore_share=0.5)
    count, act = 20_000, jax.jit(agent.act, static_argnames="greedy")
    observation, carry = np.ones((count, 3), np.float32), first_carry(agent, count)
    best, epsilons = act(state, carry, observation, None, greedy=True)[0], {}
    for seed, progress in enumerate((0, 0.25, 0.5, 0.9)):
        keys = jax.random.split(jax.random.key(seed), count)
        now = state._replace(progress=np.float32(progress))
        action, behaviour, carry = act(now, carry, observation, keys)
        epsilon = epsilons[progress] = 3 * np.exp(behaviour.logits).min(-1)
        assert np.mean(action != best) == pytest.approx(epsilon.mean() * 2 / 3, abs=0.01)
    final = epsilons[0.5]
    shares = [np.isclose(final, value).mean() for value in (0.1, 0.01, 0.5)]
    np.testing.assert_allclose(shares, [0.4, 0.3, 0.3], atol=0.01)
    for progress, expected in {0: 1, 0.25: (1 + final) / 2, 0.9: final}.items():
        np.testing.assert_allclose(epsilons[progress], expected, rtol=1e-5)


def test_dqn_takes_a_step_of_q_learning_on_each_minibatch(x64):
    agent, state = small_agent(name="dqn", minibatches=2)
    one_step = jax.jit(small_agent(name="dqn")[0].update)
    rows, expected = uneven_trajectory(agent, state)._replace(version=None, first_carry=()), state
    for first in (0, 1):
        part = jax.tree.map(lambda leaf, first=first: leaf[:, first::2], rows)
        expected, _ = one_step(expected, part, KEY)
    actual, _ = jax.jit(agent.update)(state, rows, KEY)
    assert actual.version == 2
    assert_close(actual, expected, 1e-12)
