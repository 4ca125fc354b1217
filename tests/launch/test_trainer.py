"""The pure trainer, under each of JAX's transformations."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import NETWORK, assert_close
from jax.sharding import PartitionSpec

from shoal.agents import ALGORITHMS
from shoal.envs import EnvConfig, InputError, make_env
from shoal.launch import make_collector, make_mesh, make_trainer
from shoal.launch.counters import Count


@functools.cache
def trainer_of(name="a2c", env="CartPole-v1", steps=10**6, lag=0, **settings):
    env, algorithm = make_env(EnvConfig(env)), ALGORITHMS[name]
    h = algorithm.hyperparameters(rollout_length=8, **settings)
    agent = algorithm.make(env.observation_space, env.action_space, h, NETWORK)
    return make_trainer(agent, env, num_envs=4, steps=steps, lag=lag)


def trained(trainer, updates, seed=0, axis_name=None, **floats):
    return trainer.advance(trainer.init(seed, axis_name, **floats), updates, axis_name)


@pytest.mark.parametrize(
    "name", ["a2c", *(pytest.param(n, marks=pytest.mark.slow) for n in ("trpo", "ppo"))]
)
def test_the_length_of_a_span_changes_no_bit(name):
    trainer = trainer_of(name)
    advance = jax.jit(trainer.advance, static_argnums=1, donate_argnums=0)

    def in_spans_of(length):
        run, parts = jax.jit(trainer.init)(0), []
        for _ in range(700 // length):
            run, metrics = advance(run, length)
            parts.append(jax.device_get(metrics))
        return run, jax.tree.map(lambda *spans: np.concatenate(spans), *parts)

    expected = in_spans_of(100)
    assert expected[1]["update"].tolist() == list(range(1, 701))
    for length in (1, 7):
        jax.tree.map(np.testing.assert_array_equal, in_spans_of(length), expected)


def test_a_run_anneals_counts_and_stays_as_it_is_after_its_last_step():
    """An episode has 5 steps and a reset, so 8 rows of 4 environments hold 28, 28 and 24 steps."""
    trainer = trainer_of(env="device_probes:Endless-device", steps=100, rate_decay=1.0)
    run, metrics = jax.jit(functools.partial(trained, trainer, 6))()
    assert metrics["updated"].tolist() == [True] * 4 + [False] * 2
    np.testing.assert_array_equal(metrics["step"], [28, 56, 80, 108, np.nan, np.nan])
    np.testing.assert_allclose(
        metrics["learning_rate"][:4], 7e-4 * np.array([1, 0.72, 0.44, 0.2]), 1e-5
    )
    assert metrics["episode_return"][:4].tolist() == [5] * 4
    assert (run.updates, run.agent.version, metrics["new_episodes"].sum()) == (4, 4, 20)
    assert jax.jit(trainer.evaluate)(run, jax.random.key(0)).tolist() == [5] * 10


def test_a_run_in_a_population_equals_the_lone_one_and_a_nan_harms_no_other(x64):
    trainer, rates = trainer_of(), jnp.array([1e-3, jnp.inf, 1e-2])

    def one(seed, rate):
        return trained(trainer, 10, seed, learning_rate=rate)

    runs, metrics = jax.jit(jax.vmap(one))(jnp.arange(3), rates)
    for index in (0, 2):
        member = jax.tree.map(lambda leaf, index=index: leaf[index], (runs, metrics))
        assert_close(member, jax.jit(one)(index, rates[index]), 1e-9)
    assert (runs.fault.cause > 0).tolist() == [False, True, False]
    assert runs.updates.tolist() == [10, 0, 10]
    chex.assert_tree_all_finite(runs.agent.params)


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        ("shard_map", "impala"),
        *(pytest.param(each, "impala", marks=pytest.mark.slow) for each in ("pmap", "vmap")),
        *(pytest.param("shard_map", name, marks=pytest.mark.slow) for name in ("trpo", "ppo")),
        *(pytest.param(each, "sac", marks=pytest.mark.slow) for each in ("shard_map", "vmap")),
    ],
)
def test_environments_split_among_shards_give_the_result_of_one_device(x64, transform, name):
    if transform != "vmap" and jax.device_count() < 2:
        pytest.skip("needs two devices, and this machine has one accelerator")
    replay = {"replay_start": 50, "replay_size": 100, "batch_size": 8, "prioritized": True}
    replay["env"] = "device_probes:SteeredClock-device"
    trainer = trainer_of(name, lag=2, **replay if name == "sac" else {})

    def function(seed, axis_name=None):
        run, metrics = trained(trainer, 6, seed, axis_name)
        return run, {key: metrics[key] for key in ("step", "episode_return", "entropy", "lag")}

    expected, sharded = jax.jit(function)(3), functools.partial(function, axis_name="shards")
    if transform == "shard_map":
        specs = trainer.partition_specs("shards"), PartitionSpec()
        mapped = jax.shard_map(
            sharded, mesh=make_mesh(2), in_specs=PartitionSpec(), out_specs=specs
        )
        assert_close(jax.jit(mapped)(3), expected, 1e-8)
    else:
        run, metrics = getattr(jax, transform)(sharded, axis_name="shards")(np.array([3, 3]))
        second = jax.tree.map(lambda leaf: np.asarray(leaf)[1], (run.agent, metrics))
        assert_close(second, (expected[0].agent, expected[1]), 1e-8)


def test_steps_are_counted_past_32_bits():
    count = jax.jit(lambda count: count.plus(jnp.int32(7)))(Count.of(2**40 - 3))
    assert count == Count.of(2**40 + 4) and count.is_below(Count.of(2**40 + 5))
    assert not count.is_below(count) and count.as_float() == pytest.approx(2**40)


def test_mistakes_are_explained():
    trainer = trainer_of()
    with pytest.raises(InputError, match="Did you mean 'learning_rate'"):
        trainer.init(0, learningrate=1.0)
    with pytest.raises(InputError, match="Sizes and choices are fixed"):
        trainer.init(0, rollout_length=4)
    with pytest.raises(InputError, match="Use make_collector"):
        make_trainer(trainer.agent, "probes:Endless-v0")


def test_a_collector_does_not_favour_short_episodes():
    env = make_env(EnvConfig("traps:raffle"))
    agent = ALGORITHMS["a2c"].make(env.observation_space, env.action_space, None, NETWORK)
    state = jax.jit(agent.init)(jax.random.key(0))
    with make_collector(agent, env, num_envs=1024) as collector:
        collector.collect(state, 30)
        assert collector.episode_returns == []  # Only winners have ended.
        collector.collect(state, 30)
    for some in (collector.episode_returns[:300], collector.episode_returns[-300:]):
        assert sum(some) / 300 == pytest.approx(1 - 0.99**50, abs=0.09)


def test_a_collector_joins_its_trajectories_and_counts_their_episodes():
    env = make_env(EnvConfig("probes:Clock-v0"))
    agent = ALGORITHMS["a2c"].make(env.observation_space, env.action_space, None, NETWORK)
    state = jax.jit(agent.init)(jax.random.key(0))
    with make_collector(agent, env, num_envs=2) as collector:
        first, second = collector.collect(state, 3), collector.collect(state)
    assert first.observation[:, 0].tolist() == [0, 1, 2, 3]
    assert second.observation[:, 0].tolist() == [3, 4, 0, 1, 2, 3]
    assert (collector.steps, collector.episode_returns) == (14, [1, 1])
    assert jax.jit(agent.update)(state, second, jax.random.key(0))[0].version == 1
