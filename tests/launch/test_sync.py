import envpool
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import assert_close
from running import learn

from shoal.agents import trpo
from shoal.agents.parts.networks.actor_critic import reward_scale
from shoal.envs import EnvConfig, InputError, make_env
from shoal.launch.mesh import make_mesh
from shoal.launch.rollouts.cohorts import Cohorts
from shoal.launch.rollouts.episodes import RETURN, Finished, RecentEpisodes, finish_episodes
from shoal.launch.rollouts.host import HostActor
from shoal.launch.rollouts.host_policy import StepPolicy
from shoal.launch.rollouts.packing import Packed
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
    assert_close([step.counts for step in four], [step.counts for step in one], 1e-6)
    assert_close(four[-1].state, one[-1].state, 2e-3)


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


@pytest.mark.parametrize("shards", [1, 2, 4])
@pytest.mark.parametrize("chance", [0.01, 0.1, 0.9])
def test_episodes_count_by_whole_cohorts_on_the_device_and_on_the_host(shards, chance):
    """The oracle lists every episode with the cohort that was open when it began."""
    rng, recent = np.random.default_rng(0), RecentEpisodes.none(20)
    running, later = np.zeros((shards, 2, 8 // shards), np.float32), np.zeros(8, bool)
    cohorts, on_host = Cohorts(), RecentEpisodes.none(20)
    under_way, ended, earliest, expected = [[0, 0.0] for _ in range(8)], [], 0, []

    @jax.jit
    def count(recent, running, later, scores):
        split = jax.tree.map(lambda leaf: leaf.reshape(5, shards, -1).swapaxes(0, 1), scores)
        running, each = jax.vmap(Finished.of)(running, later.reshape(shards, -1), split)
        finished = jax.tree.map(lambda leaf: leaf.sum(axis=0), each)
        return *recent.adding(finished), running, finished.awaited

    for _ in range(150):
        flags = rng.random((5, 8)) < chance, np.ones((5, 8), bool)
        scores = Scores(rng.integers(9, size=(5, 8)) * 1.0, *flags)
        for time, env in np.ndindex(5, 8):
            under_way[env][1] += scores.score[time, env]
            if scores.finished[time, env]:
                ended.append(under_way[env])
                cohorts.add([(env, {RETURN: under_way[env][1]})])
                under_way[env] = [earliest + 1, 0.0]
        returns = []
        if all(cohort > earliest for cohort, _ in under_way):
            returns = [score for cohort, score in ended if cohort == earliest]
            expected, earliest = expected + [np.mean(returns)] * len(returns), earliest + 1
            on_host = on_host.with_cohort(cohorts.take_earlier())
        recent, counted, running, awaited = jax.device_get(count(recent, running, later, scores))
        later = (later | scores.finished.any(axis=0)) & (awaited > 0)
        assert counted.tolist() == [sum(returns), len(returns)]
        for each in (recent, on_host):
            np.testing.assert_allclose(each.means[RETURN], ([np.nan] * 20 + expected)[-20:], 1e-6)
    assert recent.mean()[RETURN] == pytest.approx(np.mean(expected[-20:]))


@pytest.mark.parametrize("length", [5, 70])
def test_each_step_of_a_host_rollout_has_the_noise_of_its_environment_and_time(length):
    env = make_env(EnvConfig("Pendulum-v1", "envpool"))
    agent, key = trpo.make(env.observation_space, env.action_space), np.array([3, 4], np.uint32)
    state = jax.jit(agent.init)(jax.random.key(0))
    actor = HostActor(agent, env, StepPolicy(agent), np.arange(2), cores=1, first=6)
    trajectory, _ = actor.collect(state, length, key, lambda: False)
    actor.close()

    def noise(index, time):
        return jax.random.normal(jax.random.fold_in(jax.random.fold_in(key, index), time), (1,))

    expected = [[noise(index, time) for index in (6, 7)] for time in range(length)]
    mean, log_std = trajectory.behaviour
    np.testing.assert_allclose((trajectory.action - mean) / np.exp(log_std), expected, atol=1e-5)


def test_a_packed_pytree_comes_back_bit_for_bit_whatever_its_dtypes():
    tree = {
        "allowed": np.array([True, False, True]),
        "action": np.array([[2**24 + 1, -7]], np.int32),
        "heads": (np.array([-0.0, np.inf, 1e-30], np.float32), np.array([1.5], jax.numpy.bfloat16)),
        "scalar": np.array(2**32 - 1, np.uint32),
    }
    packed = jax.jit(Packed.of)(tree)
    assert len(jax.tree.leaves(packed)) == 1

    def exactly(leaf):
        return leaf.shape, leaf.dtype, leaf.tobytes()

    assert jax.tree.map(exactly, packed.download()) == jax.tree.map(exactly, tree)


@pytest.mark.parametrize("name", ["device_probes:Endless-device", "probes:Endless-v0"])
def test_the_scale_of_rewards_does_not_depend_on_the_length_of_rollouts(name):
    """Episodes of 5 steps pay 1 at each, so the returns are 1, 1.5, 1.75, 1.875 and 1.9375."""
    for length in (2, 12):
        _, iterations = learn(
            EnvConfig(name), 24 // length, name="a2c", gamma=0.5, rollout_length=length
        )
        expected = np.sqrt(np.mean((2 - 0.5 ** np.arange(5)) ** 2))
        assert reward_scale(iterations[-1].state) == pytest.approx(expected, rel=1e-5)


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
    monkeypatch.setattr("shoal.launch.rollouts.actor_placement.usable_threads", lambda: 8)
    learn(EnvConfig("CartPole-v1", "envpool"), 0, devices=4)
    assert threads == [2, 2, 2, 2]


@pytest.mark.slow
def test_an_environment_with_ragged_info_tight_bounds_and_a_home_thread_trains():
    _, (iteration,) = learn(EnvConfig("probes:Fussy-v0"), 1, devices=2)
    update = iteration.update  # Each environment's second episode is of the later cohort.
    assert (update.steps, update.episodes, update.return_sum) == (8 * 14, 8 * 2, 8 * 5)
