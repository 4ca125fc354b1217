"""Structured observations, several choices, masks and memory, through real rollouts."""

import contextlib

import numpy as np
import pytest
from batches import PLAIN
from running import learn

from shoal.agents import NetworkConfig
from shoal.envs import EnvConfig, make_env

SLOW = pytest.mark.slow
QUICK = {"learning_rate": 0.02}
Q = QUICK | {"target_every": 10, "explore_final": 0.02, "explore_mix": False, "gamma": 0.5}
SETTINGS = {"trpo": {"max_kl": 0.03, "critic_rate": 0.01}, "ppo": {"learning_rate": 0.01}}
SETTINGS |= {"a2c": QUICK, "impala": QUICK, "sarsa": Q | {"dueling": True}, "n_step_q": Q}
SETTINGS["dqn"] = Q | {"replay_start": 64, "minibatches": 2}
SETTINGS["pqn"] = {"learning_rate": 0.005, "explore_final": 0.01, "gamma": 0.5}


def mean_reward(iterations, length):
    """Per step of the episodes that ended, all of which are equally long."""
    updates = [iteration.update for iteration in iterations]
    return sum(u.return_sum for u in updates) / sum(u.counted for u in updates) / length


def slow(*cases):
    return [pytest.param(*case, marks=SLOW) for case in cases]


@pytest.mark.parametrize(
    ("name", "task", "updates"),
    [
        ("trpo", "Locks", 30),
        ("sarsa", "Doors", 100),
        *slow(("dqn", "Doors", 100), ("pqn", "Doors", 100)),
        *slow(("ppo", "Locks", 30), ("impala", "Locks", 150), ("a2c", "Doors", 150)),
    ],
)
def test_agents_learn_under_masks_and_never_take_a_masked_action(name, task, updates):
    """The environments raise at one, and a schedule raises at a KL or a loss that is not finite."""
    config = EnvConfig(f"probes:{task}-v0", action_mask=task == "Locks")
    _, iterations = learn(config, updates, name=name, **SETTINGS[name])
    length = 1 if task == "Locks" else 3
    assert mean_reward(iterations[:1], length) < 0.7 < 0.9 < mean_reward(iterations[-5:], length)


@pytest.mark.slow
def test_a_policy_with_one_allowed_action_has_no_entropy_and_no_kl():
    _, iterations = learn(EnvConfig("device_probes:Gate-device"), 3, name="ppo", entropy_bonus=0.1)
    assert mean_reward(iterations, 5) == 1
    assert [(i.diagnostics["kl"], i.diagnostics["entropy"]) for i in iterations] == [(0, 0)] * 3


def test_a_mask_in_the_info_is_used():
    env = make_env(EnvConfig("Taxi-v4", "gymnasium"))
    with contextlib.closing(env.open(range(20), 1)) as batch:
        seen = batch.reset()
    in_top_row = seen["observation"] < 100
    np.testing.assert_array_equal(seen["action_mask"][:, 1] == 0, in_top_row)
    assert in_top_row.any()


@pytest.mark.parametrize(
    ("name", "memory", "updates"),
    [
        ("trpo", "lstm", 60),
        *slow(("pqn", "lstm", 150), ("ppo", "gru", 60)),
        *slow(("trpo", "gru", 60), ("ppo", "lstm", 60), ("trpo", "none", 60), ("ppo", "none", 60)),
        *slow(("a2c", "lstm", 300), ("impala", "gru", 300), ("n_step_q", "gru", 300)),
    ],
)
def test_only_memory_recalls_a_cue(name, memory, updates):
    """An episode of 6 steps pays 1 for naming its first observation, and otherwise -1."""
    network = NetworkConfig(hidden=(8,), memory=memory, memory_size=8)
    settings = SETTINGS[name] | {"rollout_length": 48, "gamma": 0.99}
    if name == "ppo":  # At 0.01, a step of one run in forty undoes what it had learnt.
        settings["learning_rate"] = 0.003
    config = EnvConfig("MemoryChain-bsuite", kwargs={"memory_length": 5})
    _, iterations = learn(config, updates, name=name, network=network, **settings)
    score = mean_reward(iterations[-10:], 1)
    assert abs(score) < 0.15 if memory == "none" else score > 0.9


@pytest.mark.parametrize("backend", ["gymnasium", *slow(("gymnax",), ("envpool",))])
def test_an_update_remembers_just_what_its_rollout_did(backend):
    """Episodes cross rollouts and end within them, so a carry lost or not cleared would show."""
    network = NetworkConfig(hidden=(8,), memory="lstm", memory_size=8)
    config = EnvConfig("CartPole-v1", backend, max_episode_steps=11)
    _, iterations = learn(config, 12, name="impala", network=network, learning_rate=0.05, **PLAIN)
    assert min(i.diagnostics["entropy"] for i in iterations) < 0.69, "the policy is uniform"
    assert max(abs(i.diagnostics["behaviour_kl"]) for i in iterations) < 1e-6
