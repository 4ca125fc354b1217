import contextlib
import dataclasses
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import assert_close
from running import learn, started, untimed

from shoal.agents import Agent, AgentState, a2c
from shoal.agents.parts import Categorical
from shoal.envs import EnvConfig, RunError, make_env
from shoal.launch.profiling import Stopwatch
from shoal.launch.rollouts import host as host_rollout
from shoal.launch.rollouts import threads
from shoal.launch.rollouts.actor_config import ActorConfig
from shoal.launch.seeds import Stream, env_seeds

SEEDS = env_seeds(0, Stream.TRAINING, 0, 4).tolist()


def act(state, carry, observation, keys, greedy=False):
    """Always action 0, with the policy's version in its logits."""
    rows = len(observation)
    return jnp.zeros(rows, int), Categorical(jnp.full((rows, 2), 1.0 * state.version)), carry


def update(state, trajectory, key, axis_name=None):
    seen = {"acted": trajectory.behaviour.logits.min(), "labelled": trajectory.version.min()}
    return state._replace(version=state.version + 1), seen


@contextlib.contextmanager
def pipeline(env, update=update, **config):
    """A function that runs one iteration of an agent that only counts."""
    h = a2c.Hyperparameters(rollout_length=4)

    def init(key):
        return AgentState((), (), (), jax.tree.map(jnp.float32, h), jnp.zeros(()), jnp.int32(0))

    agent, actors = Agent(init, act, update), ActorConfig(**config)
    with started(agent, env, h, num_envs=4, actors=actors) as (runner, iterate):
        iterate.settle = lambda: runner.source.settle(Stopwatch())
        yield iterate


def watched(before_step):
    """An environment that calls `before_step(index of its first, steps taken)`."""
    env = make_env(EnvConfig("probes:Endless-v0", subprocesses="never"))

    def open_batch(seeds, cores):
        batch, taken = env.open(seeds, cores), iter(range(10**9))
        step = batch.step
        batch.step = lambda action: (before_step(SEEDS.index(seeds[0]), next(taken)), step(action))[
            1
        ]
        return batch

    return dataclasses.replace(env, open=open_batch)


def actor_threads():
    return {thread for thread in threading.enumerate() if thread.name == "shoal-actor"}


@pytest.mark.parametrize("name", ["device_probes:Endless-device", "probes:Endless-v0"])
@pytest.mark.parametrize("lag", [0, 1, 3])
def test_the_policy_that_acts_is_exactly_lag_updates_old(name, lag):
    with pipeline(make_env(EnvConfig(name)), lag=lag) as iterate:
        for version in range(6):
            old = max(version - lag, 0)
            (seen,) = untimed([iterate().diagnostics])
            assert seen == {"acted": old, "labelled": old, "lag": version - old}


def test_the_next_batch_is_collected_while_the_learner_updates():
    learning, collected = threading.Event(), threading.Event()

    def before_step(_, taken):
        if taken == 4:
            assert learning.wait(60)
        if taken == 7:
            collected.set()

    def hold():
        learning.set()
        return np.bool_(collected.wait(60))

    def waiting_update(state, *arguments):
        return state, {"overlapped": jax.pure_callback(hold, jax.ShapeDtypeStruct((), bool))}

    with pipeline(watched(before_step), waiting_update) as iterate:
        result = iterate()
    assert result.diagnostics["overlapped"]
    halves = {f"{name}_seconds" for name in ("rollout", "update", "learner_wait", "actor_wait")}
    assert halves <= result.diagnostics.keys()


def test_an_actor_runs_ahead_of_a_slow_one_by_the_lag_and_no_further():
    ahead, most = threading.Event(), {}

    def before_step(seed, taken):
        most[seed] = taken
        if seed != 0:
            assert ahead.wait(60)
        elif taken == 3 * 4 - 1:
            ahead.set()

    with pipeline(watched(before_step), count=2, lag=2) as iterate:
        iterate()
        iterate.settle()
        assert most == {0: 3 * 4 - 1, 2: 3 * 4 - 1}


def test_freshest_actors_get_a_policy_as_soon_as_it_is_learnt():
    """The actor is the slow side, and begins each rollout while the learner is between spans."""
    may_finish, has_begun = threading.Semaphore(0), threading.Semaphore(0)

    def before_step(_, taken):
        if taken % 4 == 0 and taken >= 2 * 4:
            has_begun.release()
        if taken % 4 == 3 and taken >= 4:
            assert may_finish.acquire(timeout=60)

    rows = []
    with pipeline(watched(before_step), lag=4, freshest=True) as iterate:
        iterate()
        for _ in range(7):
            may_finish.release()
            assert has_begun.acquire(timeout=60)
            rows.append(iterate().diagnostics)
        may_finish.release()
    # The first of these rollouts can begin before or after the first update ends.
    assert [row["lag"] for row in rows[1:]] == [1] * 6
    assert [row["acted"] for row in rows] == [row["labelled"] for row in rows]


@pytest.mark.parametrize("side", ["actor", "learner"])
def test_an_error_on_either_side_is_raised_and_ends_every_thread(side):
    def before_step(seed, taken):
        if side == "actor" and (seed, taken) == (2, 9):
            raise RunError("the actor failed")

    def failing_update(state, *arguments):
        broken = side == "learner" and state.version == 2
        return update(state, *arguments)[0], {side: jnp.where(broken, jnp.nan, 0)}

    others = actor_threads()
    with pipeline(watched(before_step), failing_update, count=2, lag=3) as iterate:
        ours = actor_threads() - others
        with pytest.raises(RunError, match=side):
            for _ in range(3):
                iterate()
    for thread in ours:
        thread.join(60)
    assert [thread.is_alive() for thread in ours] == [False, False]


def test_results_do_not_depend_on_how_many_actors_there_are_or_where_they_act():
    def run(devices, **actors):
        config = EnvConfig("CartPole-v1", "envpool")
        return learn(config, 4, devices, name="impala", actors=ActorConfig(lag=2, **actors))[1]

    one = run(1)
    for other, tolerance in [(run(1), 0), (run(2, count=4, device="spare"), 1e-3)]:
        assert_close([step.counts for step in other], [step.counts for step in one], 1e-6)
        assert_close(other[-1].state, one[-1].state, tolerance)


def test_frames_cross_to_an_accelerator_once_as_bytes(monkeypatch):
    device_put, sent = jax.device_put, []

    def counting(tree, *arguments):
        leaves = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray)]
        sent.extend(leaf for leaf in leaves if leaf.shape[-3:] == (4, 10, 10))
        return device_put(tree, *arguments)

    def checking_update(state, trajectory, key, axis_name=None):
        assert trajectory.observation.dtype == np.uint8
        return state, {"sum": trajectory.observation.sum()}

    monkeypatch.setattr(jax, "device_put", counting)
    monkeypatch.setattr(host_rollout, "_has_own_memory", lambda device: True)
    env = dataclasses.replace(make_env(EnvConfig("Pong-v5", frame_size=10)), traceable=False)
    with pipeline(env, checking_update, lag=0) as iterate:
        total = iterate().diagnostics["sum"]
    assert [frames.shape for frames in sent] == [(4, 4, 10, 10)] * 5
    assert total == sum(int(frames.sum()) for frames in sent)


def test_closing_twice_does_not_wait_for_threads_that_have_ended(monkeypatch):
    actors, closed = threads.ActorThreads(2), []
    actors.close(closed.append)
    monkeypatch.setattr(threads, "wait", lambda *_, **__: pytest.fail("it waited"))
    actors.close(closed.append)
    assert sorted(closed) == [0, 1]
