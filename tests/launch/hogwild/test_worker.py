"""A worker's loop, run in this process."""

import contextlib
import types

import jax
import numpy as np
import pytest
from batches import NETWORK, assert_close
from probes import Constant
from running import learn

from shoal.agents import ALGORITHMS, q_learning
from shoal.agents.parts.networks.actor_critic import ActorCritic, reward_scale
from shoal.envs import EnvConfig, RunError, make_env, nameless_file
from shoal.launch.hogwild.config import HogwildConfig
from shoal.launch.hogwild.shared_memory import attach, write
from shoal.launch.hogwild.worker import Assignment, Worker
from shoal.launch.machine import cores

QUICK = {"gamma": 0.9, "rollout_length": 4, "learning_rate": 0.02}
SLOW = pytest.mark.slow


def work(name, env, rollouts, config=None, number=0, after_rollout=None, **settings):
    """Run a worker with 4 environments whose steps are all valid, or for as many steps."""
    env, algorithm = make_env(EnvConfig(env, subprocesses="never")), ALGORITHMS[name]
    h = algorithm.hyperparameters(**QUICK | settings)
    agent = algorithm.make(env.observation_space, env.action_space, h, NETWORK)
    start, logs, taken = jax.jit(agent.init)(jax.random.key(0)), [], []
    with nameless_file() as file:
        shared = attach(file.fileno(), start, 2)
    write(shared.state, start)
    job = Assignment(number, 1, 4, rollouts * 4 * h.rollout_length, [0])
    with contextlib.closing(Worker(agent, env, shared, config or HogwildConfig(), job)) as worker:
        collect = worker._actor.collect

        def watched(*arguments):
            taken.append(collect(*arguments))
            if after_rollout:
                after_rollout(shared)
            return taken[-1]

        worker._actor.collect = watched
        worker.warm_up()
        worker.run(types.SimpleNamespace(add=logs.append), lambda: False)
    trajectories = [trajectory for trajectory, _ in taken]
    return types.SimpleNamespace(**locals())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a3c", {}),
        ("n_step_q", {"target_every": 2, "optimizer": "adam"}),
        ("ppo", {"epochs": 3, "minibatches": 1, "objective": "adaptive_kl", "stop_kl": 1e-3}),
    ],
)
def test_a_lone_worker_makes_the_agents_own_updates(name, settings):
    run = work(name, "CartPole-v1", 5, rate_decay=0.0, **settings)
    state, update = run.start, jax.jit(run.agent.update)
    carried = np.zeros(4, np.float32)
    for trajectory in run.trajectories:
        if run.agent.last_return:
            trajectory = trajectory._replace(first_return=carried)
            carried = run.agent.last_return(state, trajectory)
        state, _ = update(state, trajectory, jax.random.key(0))
    assert_close(run.shared.state._replace(version=None), state._replace(version=None), 1e-3)
    assert {age for log in run.logs for age in log.ages} == {0}


def test_the_rate_is_annealed_on_all_workers_steps():
    def another_worker(shared):
        shared.steps[1] += 16

    run = work("a3c", "probes:Forever-v0", 8, after_rollout=another_worker)
    rates = [log.diagnostics["learning_rate"] for log in run.logs]
    np.testing.assert_allclose(rates, 0.02 * np.array([0.75, 0.5, 0.25, 0]), atol=1e-8)


@pytest.mark.parametrize(
    ("weights", "vtrace", "age"), [("synced", False, 7), ("synced", True, 0), ("shared", False, 0)]
)
def test_age_counts_the_updates_since_the_gradients_weights_were_read(weights, vtrace, age):
    def other_workers(shared):
        shared.updates[1] += 7
        shared.state.params["policy"]["Dense_0"]["bias"][0] += 1

    config = HogwildConfig(weights)
    (log,) = work("a3c", "probes:Forever-v0", 1, config, 0, other_workers, vtrace=vtrace).logs
    assert (log.ages, log.diagnostics["lag"]) == ([age], 7)
    assert (log.diagnostics["behaviour_kl"] > 0.1) == (age == 0)


@pytest.mark.parametrize(("weights", "distinct"), [("synced", 1), ("shared", 4)])
def test_only_shared_weights_change_within_a_rollout(monkeypatch, weights, distinct):

    biases = []

    def reward(self, action):
        for bias in biases[:1]:
            bias[0] += 0.1
        return 1.0

    def note_bias(shared):
        biases.append(shared.state.params["policy"]["Dense_0"]["bias"])

    monkeypatch.setattr(Constant, "reward", reward)
    run = work("a3c", "probes:Forever-v0", 2, HogwildConfig(weights), after_rollout=note_bias)
    assert len(set(run.trajectories[1].behaviour.logits[:, 0, 0])) == distinct


def test_a_forced_delay_ages_gradients_and_the_oldest_can_be_dropped():
    run = work("a3c", "probes:Forever-v0", 12, HogwildConfig(delay=4))
    assert [age for log in run.logs for age in log.ages] == [0, 1, 2, 3, 4, 4, 4, 4]
    run = work("a3c", "probes:Forever-v0", 12, HogwildConfig(delay=4, max_age=2))
    assert [log.ages + log.dropped for log in run.logs[4:9]] == [[0], [1], [2], [3], [3]]
    assert [len(log.dropped) for log in run.logs[4:9]] == [0, 0, 0, 1, 1]
    assert run.shared.version == sum(len(log.ages) for log in run.logs)


def test_an_old_gradient_takes_a_shorter_step():
    def other_workers(shared):
        shared.updates[1] += 6

    whole, short = (
        work(
            "a3c",
            "probes:Forever-v0",
            1,
            HogwildConfig(half_age=half),
            0,
            other_workers,
            rate_decay=0.0,
        )
        for half in (0, 2)
    )
    steps = [
        jax.tree.map(np.subtract, run.shared.state.params, run.start.params)
        for run in (whole, short)
    ]
    assert np.abs(steps[0]["critic"]["Dense_0"]["bias"]) > 0.01
    assert_close(steps[0], jax.tree.map(lambda step: 4 * step, steps[1]), 1e-5)


@pytest.mark.parametrize("moments", ["shared", "own"])
def test_a_worker_with_its_own_moments_leaves_the_shared_ones_alone(moments):
    run = work("a3c", "probes:Forever-v0", 2, HogwildConfig(moments=moments), number=1)
    assert run.shared.state.optimizer.nu.any() == (moments == "shared")


def test_what_is_not_finite_never_reaches_the_shared_memory():
    seen = []
    with pytest.raises(RunError, match="non-finite"):
        work("a3c", "probes:Fault_huge-v0", 20, after_rollout=seen.append)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(seen[0].state))


def learnt_values(name, schedule, env, observations):
    settings = {} if name in ("a3c", "ppo") else {"target_every": 4, "optimizer": "adam"}
    if schedule == "hogwild":
        state = work(name, env, 400, **settings).shared.state
    else:
        settings |= {"replay_start": 0} if name == "dqn" else {}
        state = learn(EnvConfig(env), 500, name=name, **QUICK | settings)[1][-1].state
    env = make_env(EnvConfig(env))
    model = ActorCritic.build(env.observation_space, env.action_space, NETWORK, bool(settings))
    state, observations = jax.tree.map(jax.numpy.asarray, state), np.array(observations)
    if settings:
        h = state.hyperparameters
        return q_learning.action_values(h, *model.bind(state).heads(state.params, observations)).T
    return model.bind(state).heads(state.params, observations)[1] * reward_scale(state)


LEARNERS = [
    ("a3c", "hogwild"),
    ("sarsa", "hogwild"),
    ("n_step_q", "sync"),
    ("dqn", "sync"),
    *(pytest.param(name, "hogwild", marks=SLOW) for name in ("ppo", "one_step_q", "n_step_q")),
    *(pytest.param(name, "sync", marks=SLOW) for name in ("one_step_q", "sarsa")),
]


@pytest.mark.parametrize(("name", "schedule"), LEARNERS)
def test_a_time_limit_is_not_a_terminal_state(name, schedule):
    values = learnt_values(name, schedule, "device_probes:Endless-device", [[1.0]])
    np.testing.assert_allclose(values, 10, rtol=0.02)


@pytest.mark.parametrize(("name", "schedule"), LEARNERS)
@pytest.mark.slow
def test_a_late_reward_is_discounted_and_nothing_follows_it(name, schedule):
    values = learnt_values(name, schedule, "probes:Clock-v0", [0, 1, 2, 3])
    np.testing.assert_allclose(np.asarray(values) / 0.9 ** np.array([3, 2, 1, 0]), 1, rtol=0.02)


def test_a3c_finds_the_best_continuous_action():
    run = work("a3c", "probes:Aim-v0", 300, entropy_bonus=0.0)
    action, _, _ = run.agent.act(run.shared.state, (), np.ones((1, 1)), None, greedy=True)
    assert action.item() == pytest.approx(13, abs=0.05)


def test_hyperthreads_count_as_one_core(tmp_path, monkeypatch):
    for cpu, siblings in enumerate(["0,3", "1,4", "2,5"] * 2):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(siblings)
    monkeypatch.setattr(cores, "_TOPOLOGY", tmp_path)
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: {0, 2, 3, 4})
    assert cores.physical_cores() == [0, 2, 4]
