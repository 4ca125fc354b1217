"""What follows from `env.num_envs`, and what is refused."""

import logging
import re

import pytest

from shoal.configs import read_saved, resolve, to_yaml
from shoal.envs import InputError, say_once
from shoal.experiments.experiment import Experiment

LONG = {"env": "CartPole-v1", "steps": "1B"}


def at(num_envs, agent, **settings):
    return resolve(LONG | {"agent": agent, "env.num_envs": num_envs} | settings)


@pytest.mark.parametrize(
    ("num_envs", "length", "minibatches", "rate"),
    [(8, 256, 8, 8e-4), (128, 16, 8, 8e-4), (512, 16, 16, 1.13e-3)],
)
def test_rollouts_shorten_and_only_then_the_batch_grows(num_envs, length, minibatches, rate):
    h = at(num_envs, "ppo", preset="mujoco").agent  # Tuned as 64 x 32, in 16 minibatches.
    assert (h.rollout_length, h.minibatches, h.learning_rate) == (length, minibatches, rate)


def test_a_grown_batch_gets_more_minibatches_while_the_rollout_has_steps_for_them():
    h = at(1024, "ppo", preset="brax").agent  # Tuned as 256 x 32, in 16 minibatches.
    assert (h.rollout_length, h.minibatches, h.learning_rate) == (16, 16, 1.41e-3)
    h = at(256, "ppo", preset="atari").agent  # Tuned as 64 x 16, in 8.
    assert (h.rollout_length, h.minibatches, h.learning_rate) == (16, 16, 2.12e-3)


def test_trpo_takes_more_steps_of_the_same_size_and_then_surer_ones():
    sizes = {n: at(n, "trpo").agent for n in (16, 128, 1024, 8192)}
    assert [h.minibatches for h in sizes.values()] == [1, 1, 8, 8]
    assert [h.max_kl for h in sizes.values()] == [0.01] * 4
    # These lengths have no eight equal parts, so the trust region grows.
    odd = [at(8192, "trpo", **{"agent.rollout_length": n}).agent for n in (25, 101)]
    assert [(h.minibatches, h.max_kl) for h in odd] == [(5, 0.016), (1, 0.04)]


@pytest.mark.parametrize(("agent", "env"), [("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")])
@pytest.mark.parametrize("num_envs", [1, 2, 100, 256, 1024])
def test_replay_keeps_its_ratio_and_a_stretch_of_each_environment(agent, env, num_envs):
    def ratio(config):
        h = config.agent
        return h.minibatches * h.batch_size / (config.env.num_envs * h.rollout_length)

    wide = at(num_envs, agent, env=env)
    assert ratio(wide) == pytest.approx(ratio(resolve({"agent": agent, "env": env})), rel=0.05)
    assert wide.agent.replay_size >= 1000 * num_envs


@pytest.mark.parametrize("agent", ["trpo", "ppo", "a2c", "impala", "pqn", "dqn", "n_step_q"])
def test_every_width_gives_an_agent_that_can_be_built(agent):
    _, _, env = Experiment.build(resolve(LONG))
    for num_envs in (1, 3, 24, 100, 1000, 5000):
        for given in ({}, {"agent.rollout_length": 12}):
            config = at(num_envs, agent, **given)
            config.algorithm.make(env.observation_space, env.action_space, config.agent, None)
            assert config.agent.rollout_length == 12 or not given


def test_what_the_user_gave_stays_and_the_rest_fits_it(tmp_path):
    (tmp_path / "my.yaml").write_text("agent: {learning_rate: 0.005, minibatches: 5}")
    h = resolve(LONG | {"agent": "ppo", "env.num_envs": 1024}, tmp_path / "my.yaml").agent
    assert (h.learning_rate, h.minibatches, h.rollout_length) == (0.005, 5, 5)
    assert at(16, "ppo", **{"agent.rollout_length": 1024}).agent.minibatches == 8
    assert at(1024, "ppo", preset="none").agent == at(16, "ppo", preset="none").agent


def test_a_recurrent_network_keeps_the_reach_of_its_memory():
    h = at(256, "ppo", **{"network.memory": "gru"}).agent
    assert (h.rollout_length, h.minibatches, h.learning_rate) == (128, 8, 4e-3)
    h = resolve({"agent": "ppo", "env": "Hopper-v5", "network.memory": "gru"}).agent
    assert h.rollout_length // h.minibatches == 16


def test_what_followed_is_said_and_recorded_and_does_not_follow_twice(tmp_path, caplog):
    say_once.cache_clear()
    with caplog.at_level(logging.INFO, "shoal"):
        config = at(512, "ppo")
    assert "agent.rollout_length=4, agent.minibatches=4" in caplog.text
    (path := tmp_path / "config.yaml").write_text(to_yaml(config))
    assert read_saved(path) == resolve({}, path) == config


@pytest.mark.parametrize("agent", ["trpo", "ppo", "a2c", "dqn"])
def test_a_run_that_is_too_wide_is_refused_with_remedies_that_just_do(agent):
    with pytest.raises(InputError, match="too wide") as refusal:
        at(8192, agent, steps="200k")
    widest, steps = map(int, re.findall(r"--(?:env.num_envs|steps)=(\d+)", str(refusal.value)))
    assert at(widest, agent, steps="200k") and at(8192, agent, steps=steps)
    with pytest.raises(InputError, match="too wide"):
        at(widest + 1, agent, steps="200k")


def test_the_bounds_of_an_adaptive_batch_grow_with_the_batch_unless_one_is_given():
    config = at(1024, "trpo", adapt="reward")
    growth = 1024 * config.agent.rollout_length // 2048
    assert growth > 1
    assert (config.adapt.smallest, config.adapt.largest) == (1200 * growth, 20_000 * growth)
    assert at(1024, "trpo", **{"adapt": "reward", "adapt.largest": 5000}).adapt.smallest == 1200


def test_a_short_trial_run_is_not_too_wide():
    assert at(64, "trpo", steps=1000).agent.rollout_length == 32
