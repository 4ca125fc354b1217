import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import assert_close

from shoal.agents import trpo
from shoal.envs import EnvConfig, make_env
from shoal.launch.rollouts.host import HostActor, step_policy
from shoal.launch.rollouts.precomputed_noise import separate

KEYS = jax.random.split(jax.random.key(0), 40)


def drawn_ahead(step, first):
    """The states that `step` goes through, checked against a plain loop; and what was drawn."""
    draw, finish = separate(step, 1, KEYS[0], first)
    drawn, plain, finish = jax.jit(jax.vmap(draw))(KEYS), jax.jit(step), jax.jit(finish)
    expected = state = first
    for time, key in enumerate(KEYS):
        expected = plain(key, expected)
        state = finish(jax.tree.map(lambda leaf, time=time: leaf[time], drawn), state)
        assert_close(state, expected, 1e-5)
    return drawn, str(jax.make_jaxpr(finish)(draw(KEYS[0]), first))


def test_an_environments_resets_and_a_policys_noise_are_drawn_ahead_and_change_nothing():
    env, params = gymnax.make("CartPole-v1")

    def step(key, state):
        action = jax.random.categorical(key, jnp.array([state.theta, 1.0]))
        return env.step(key, state, action, params)[1]

    _, left = drawn_ahead(step, env.reset(KEYS[0], params)[1])
    assert "random_" not in left


def test_a_draw_that_depends_on_the_state_is_left_to_the_step_with_its_key():
    noise = jax.jit(jax.random.normal)

    def step(key, total):
        one, two, three = jax.random.split(key, 3)
        total += noise(one) - 2 * noise(two)
        return jax.lax.cond(total > 0, lambda: -noise(three), lambda: total)

    drawn, left = drawn_ahead(step, jnp.zeros(()))
    assert len(drawn) == 2 and left.count("random_bits") == 1


def test_a_step_that_draws_a_great_deal_holds_only_its_key():
    drawn, _ = drawn_ahead(lambda key, x: x + jax.random.normal(key, x.shape), jnp.zeros(1000))
    assert drawn.shape == KEYS.shape


@pytest.mark.parametrize("length", [5, 70])
def test_each_step_of_a_host_rollout_has_the_noise_of_its_environment_and_time(length):
    env = make_env(EnvConfig("Pendulum-v1", "envpool"))
    agent, key = trpo.make(env.observation_space, env.action_space), np.array([3, 4], np.uint32)
    state = jax.jit(agent.init)(KEYS[0])
    actor = HostActor(agent, env, step_policy(agent), np.arange(2), cores=1, first=6)
    actor.collect(state, length, key + 1, lambda: False)
    trajectory, _ = actor.collect(state, length, key, lambda: False)
    actor.close()

    def noise(index, time):
        return jax.random.normal(jax.random.fold_in(jax.random.fold_in(key, index), time), (1,))

    expected = [[noise(index, time) for index in (6, 7)] for time in range(length)]
    mean, log_std = trajectory.behaviour
    np.testing.assert_allclose((trajectory.action - mean) / np.exp(log_std), expected, atol=1e-5)
