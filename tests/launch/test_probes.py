"""TRPO learns known values and policies on every back end."""

import numpy as np
import pytest
from running import learn

from shoal.agents import NetworkConfig
from shoal.agents.parts.actor_critic import ActorCritic, reward_scale
from shoal.envs import EnvConfig, make_env


def values(config, observations, **settings):
    settings = {"gamma": 0.9, "critic_rate": 0.01, "critic_decay": 1.0} | settings
    state = learn(config, 150, **settings)[1][-1].state
    env = make_env(config)
    model = ActorCritic.build(env.observation_space, env.action_space, NetworkConfig(hidden=(8,)))
    value = model.bind(state).value(state.params["critic"], np.array(observations))
    return np.asarray(value * reward_scale(state))


@pytest.mark.parametrize(
    ("config", "observation"),
    [
        (EnvConfig("device_probes:Endless-device"), [1.0]),
        (EnvConfig("probes:Endless-v0"), [1.0]),
        (EnvConfig("CartPole-v1", "envpool", max_episode_steps=5), [0.0] * 4),
    ],
    ids=["gymnax", "gymnasium", "envpool"],
)
def test_a_time_limit_is_not_a_terminal_state(config, observation):
    np.testing.assert_allclose(values(config, [observation]), 1 / (1 - 0.9), rtol=0.02)


@pytest.mark.parametrize("name", ["device_probes:OneStep-device", "probes:OneStep-v0"])
def test_nothing_follows_a_terminal_state(name):
    np.testing.assert_allclose(values(EnvConfig(name), [[1.0]]), 1, rtol=0.02)


@pytest.mark.parametrize("name", ["device_probes:Clock-device", "probes:Clock-v0"])
def test_a_late_reward_is_discounted_when_episodes_are_as_long_as_rollouts(name):
    learnt = values(EnvConfig(name), [0, 1, 2, 3], rollout_length=4)
    np.testing.assert_allclose(learnt, 0.9 ** np.array([3, 2, 1, 0]), rtol=0.02)


def test_a_gaussian_policy_finds_the_best_action():
    agent, iterations = learn(EnvConfig("probes:Aim-v0"), 60)
    action, _, _ = agent.act(iterations[-1].state, (), np.ones((1, 1)), None, greedy=True)
    assert action.item() == pytest.approx(13, abs=0.05)
