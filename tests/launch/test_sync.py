import envpool
import jax.numpy as jnp
import numpy as np
import pytest
from batches import assert_close
from running import learn

from shoal.envs import EnvConfig, InputError
from shoal.launch.mesh import make_mesh
from shoal.launch.rollouts.episodes import finish_episodes
from shoal.launch.rollouts.records import Scores
from shoal.launch.seeds import Stream, env_seeds


@pytest.mark.parametrize(
    "backend",
    [
        "gymnax",
        pytest.param("envpool", marks=pytest.mark.slow),
        pytest.param("gymnasium", marks=pytest.mark.slow),
    ],
)
def test_rollouts_and_updates_do_not_depend_on_the_device_count(backend):
    config = EnvConfig("CartPole-v1", backend)
    one, four = (learn(config, 3, devices)[1] for devices in (1, 4))
    assert_close([step.scores for step in four], [step.scores for step in one], 0)
    assert_close(four[-1].state, one[-1].state, 2e-3)
    for leaf in four[-1].state.params["policy"]["Dense_0"].values():
        assert len({np.asarray(shard.data).tobytes() for shard in leaf.addressable_shards}) == 1


@pytest.mark.parametrize("name", ["device_probes:Endless-device", "probes:Endless-v0"])
def test_a_carry_is_threaded_cleared_at_each_episode_and_handed_to_the_update(name):
    def counting(agent):
        def act(state, carry, observation, keys, greedy=False):
            return *agent.act(state, (), observation, keys)[:2], carry + 1

        def update(state, trajectory, key, axis_name=None):
            seen = {"carry": trajectory.first_carry[0], "version": trajectory.version[0]}
            return state._replace(version=state.version + 1), seen

        return agent._replace(act=act, update=update, initial_carry=jnp.int32(0))

    _, iterations = learn(EnvConfig(name), 4, devices=2, wrap=counting)
    assert [step.diagnostics["carry"] for step in iterations] == [0, 16 % 6, 32 % 6, 48 % 6]
    assert [step.diagnostics["version"] for step in iterations] == [0, 1, 2, 3]


def test_no_two_seeds_streams_or_environments_share_randomness():
    drawn = [env_seeds(s, stream, g, 8) for s in (0, 1) for stream in Stream for g in (0, 1)]
    assert len(set(np.concatenate(drawn))) == 8 * len(drawn)
    np.testing.assert_array_equal(
        env_seeds(0, Stream.TEST, 0, 4), env_seeds(0, Stream.TEST, 0, 8)[:4]
    )


def test_episode_returns_match_a_plain_loop():
    rng = np.random.default_rng(0)
    scores = Scores(rng.normal(size=(30, 3)), rng.random((30, 3)) < 0.2, rng.random((30, 3)) < 0.9)
    running, expected = [1.0, 2.0, 3.0], []
    for time, env in np.ndindex(30, 3):
        running[env] += scores.score[time, env]
        if scores.finished[time, env]:
            expected.append(running[env])
            running[env] = 0
    assert_close(
        finish_episodes(np.array([1.0, 2, 3]), scores),
        (np.array(running), np.array(expected)),
        1e-12,
    )


def test_more_devices_than_jax_started_with_are_refused():
    make_mesh(1)
    with pytest.raises(InputError, match=r"devices=64, but JAX has \d"):
        make_mesh(64)


def test_devices_share_the_cores_out_among_their_pools(monkeypatch):
    make, threads = envpool.make_gymnasium, []

    def counting(name, **options):
        threads.append(options["num_threads"])
        return make(name, **options)

    monkeypatch.setattr(envpool, "make_gymnasium", counting)
    monkeypatch.setattr("shoal.launch.rollouts.actor_pool.available_cores", lambda: 8)
    learn(EnvConfig("CartPole-v1", "envpool"), 0, devices=4)
    assert threads == [2, 2, 2, 2]


@pytest.mark.slow
def test_an_environment_with_ragged_info_tight_bounds_and_a_home_thread_trains():
    _, (iteration,) = learn(EnvConfig("probes:Fussy-v0"), 1, devices=2)
    assert iteration.scores.score.sum() == 8 * 14
