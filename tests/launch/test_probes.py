"""The synchronous actor-critics learn known values and policies, on every back end and schedule.

By default each agent, back end and schedule is met at least once; `-m slow` runs the rest.
"""

import itertools

import numpy as np
import pytest
from batches import NETWORK
from running import learn

from shoal.agents import ALGORITHMS
from shoal.agents.parts.networks.actor_critic import ActorCritic, reward_scale
from shoal.envs import EnvConfig, make_env
from shoal.launch.rollouts.actor_config import ActorConfig

AGENTS = ("trpo", "ppo", "a2c", "impala")
BACKENDS = ("gymnax", "envpool", "gymnasium")
QUICK = {"learning_rate": 0.03, "rate_decay": 1.0}
SETTINGS = {"trpo": {"critic_rate": 0.01, "critic_decay": 1.0}, "ppo": {"learning_rate": 0.01}}


def cases(backends, by_default):
    """(agent, back end, lag), marked slow unless `by_default(agent's index, back end's, lag)`."""
    agents, places = enumerate(AGENTS), list(enumerate(backends))
    for (i, name), (j, backend), lag in itertools.product(agents, places, (0, 1)):
        if (lags := "pipelined" in ALGORITHMS[name].schedules) or not lag:
            quick = by_default(i, j, lag) or (not lags and by_default(i, j, 1))
            yield pytest.param(name, backend, lag, marks=() if quick else pytest.mark.slow)


def every(backends, by_default):
    return pytest.mark.parametrize(("name", "backend", "lag"), list(cases(backends, by_default)))


def trained(name, config, lag, **settings):
    updates = 150 if name in SETTINGS else 300
    settings = {"gamma": 0.9, "rollout_length": 8} | SETTINGS.get(name, QUICK) | settings
    agent, iterations = learn(config, updates, name=name, actors=ActorConfig(lag=lag), **settings)
    return agent, iterations[-1].state


def values(name, config, lag, observations, **settings):
    _, state = trained(name, config, lag, **settings)
    env = make_env(config)
    model = ActorCritic.build(env.observation_space, env.action_space, NETWORK)
    value = model.bind(state).value(state.params["critic"], np.array(observations))
    return np.asarray(value * reward_scale(state))


def probe(task, backend):
    if backend == "jax":
        return EnvConfig(f"jax_probes:{task}")
    return EnvConfig(f"device_probes:{task}-device" if backend == "gymnax" else f"probes:{task}-v0")


@every(BACKENDS, lambda agent, backend, lag: (agent % 3, agent % 2) == (backend, lag))
def test_a_time_limit_is_not_a_terminal_state(name, backend, lag):
    """Each step pays 1, so the value is 10. Were the limit of 5 steps terminal, it would be 4.1."""
    config, observation, error = probe("Endless", backend), [1.0], 0.02
    if backend == "envpool":
        config, observation = EnvConfig("CartPole-v1", "envpool", max_episode_steps=5), [0.0] * 4
        error = 0.05  # The critic never trains on last observations, so it has to guess theirs.
    np.testing.assert_allclose(values(name, config, lag, [observation]), 1 / (1 - 0.9), rtol=error)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trpo", "ppo"])
@pytest.mark.parametrize("backend", ["jax", "brax"])
def test_nor_is_it_in_an_environment_that_shoal_resets(name, backend):
    """Brax's pendulum pays 1 for each step. With steps of 0.02 s, it cannot fall in 3 of them."""
    config, observation, error = probe("Endless", backend), [1.0], 0.02
    if backend == "brax":
        config = EnvConfig("inverted_pendulum", max_episode_steps=3, kwargs={"n_frames": 1})
        observation, error = [0.0] * 4, 0.05
    np.testing.assert_allclose(values(name, config, 0, [observation]), 1 / (1 - 0.9), rtol=error)


@every(("gymnax", "gymnasium"), lambda agent, backend, lag: not lag and agent % 2 == backend)
def test_nothing_follows_a_terminal_state(name, backend, lag):
    np.testing.assert_allclose(values(name, probe("OneStep", backend), lag, [[1.0]]), 1, rtol=0.02)


@every(
    ("gymnax", "gymnasium"), lambda agent, backend, lag: agent % 2 == backend != lag and agent > 1
)
def test_a_late_reward_is_discounted_when_episodes_are_as_long_as_rollouts(name, backend, lag):
    learnt = values(name, probe("Clock", backend), lag, [0, 1, 2, 3], rollout_length=4)
    np.testing.assert_allclose(learnt, 0.9 ** np.array([3, 2, 1, 0]), rtol=0.02)


@every(("gymnasium",), lambda agent, backend, lag: (agent, lag) == (0, 1))
def test_a_gaussian_policy_finds_the_best_action(name, backend, lag):
    agent, state = trained(name, probe("Aim", backend), lag)
    action, _, _ = agent.act(state, (), np.ones((1, 1)), None, greedy=True)
    assert action.item() == pytest.approx(13, abs=0.05)
