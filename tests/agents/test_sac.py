"""SAC's density and gradients, against quadrature and the paper's equations written out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import KEY, NETWORK, assert_close, moved, small_agent, uneven_trajectory

from shoal.agents import PRIORITY, NetworkConfig, Replayed, sac
from shoal.agents.parts.distributions import SquashedGaussian
from shoal.agents.parts.networks.twin_critics import TwinCritics
from shoal.agents.parts.transitions import Transitions, weighted_gradient
from shoal.envs import Box, Composite, Discrete, InputError


@pytest.mark.parametrize(("mean", "log_std"), [(0, 0), (1.5, -1), (-0.7, 0.5), (3, -3)])
def test_the_squashed_density_integrates_to_the_chances_of_its_samples(x64, mean, log_std):
    noise = jnp.linspace(-7, 7, 200_001)[:, None]
    policy = SquashedGaussian(jnp.full_like(noise, mean), jnp.full_like(noise, log_std))
    action, log_prob = map(np.asarray, policy.from_noise(noise))
    density = np.exp(log_prob)
    below = np.cumsum(np.diff(action[:, 0]) * (density[1:] + density[:-1]) / 2)
    np.testing.assert_allclose(below, jax.scipy.stats.norm.cdf(noise[1:, 0]), atol=1e-5)


def test_the_density_and_its_gradient_stay_finite_where_tanh_rounds_to_1():
    def log_prob(mean):
        return SquashedGaussian(mean, jnp.zeros(2)).from_noise(jnp.zeros(2))[1]

    value, gradient = jax.value_and_grad(log_prob)(jnp.array([30.0, -30.0]))
    assert value == pytest.approx(2 * (60 - np.log(4) - np.log(2 * np.pi) / 2))
    np.testing.assert_allclose(gradient, [2, -2])


def mlp(params, x):
    hidden, head = params["torso"]["Dense_0"], params["Dense_0"]
    return jnp.tanh(x @ hidden["kernel"] + hidden["bias"]) @ head["kernel"] + head["bias"]


def sampled(params, observation, noise):
    """For one row. The action is in [-1, 1]."""
    mean, log_std = jnp.split(mlp(params, observation), 2)
    std = jnp.exp(log_std + NETWORK.log_std)
    before = mean + std * noise
    log_prob = jax.scipy.stats.norm.logpdf(before, mean, std) - jnp.log(1 - jnp.tanh(before) ** 2)
    return jnp.tanh(before), log_prob.sum()


def both_q(params, observation, action):
    return jnp.concatenate(
        [mlp(q, jnp.concatenate([observation, action])) for q in params.values()]
    )


@pytest.mark.parametrize("prioritized", [False, True])
def test_each_part_gets_the_gradient_of_its_own_loss_alone(x64, prioritized):
    settings = {"temperature": 0.3, "target_entropy": -0.7, "prioritized": prioritized}
    agent, state = small_agent("gaussian", name="sac", chunk_size=7, **settings)
    target, state = moved(state, 1).params["critic"], moved(state, 2)
    state, rng = state._replace(target={"critic": target}), np.random.default_rng(0)
    rows = Transitions.of(state, uneven_trajectory(agent, state))
    rows = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), rows)
    weight = rows.weight * (rng.uniform(1, 9, 96) if prioritized else 1)
    rows = rows._replace(noise=rng.normal(size=(96, 2, 2)), weight=weight)
    params, alpha = state.params, 0.3 * np.exp(state.params["temperature"])

    def critic_loss(critics, row):
        action, log_prob = sampled(params["policy"], row.next_observation, row.noise[0])
        value = both_q(target, row.next_observation, action).min() - alpha * log_prob
        q = both_q(critics, row.observation, row.action / 2)  # Its bounds are -2 and 2.
        return 0.5 * ((q - row.reward - row.discount * value) ** 2).sum()

    def policy_loss(policy, row):
        action, log_prob = sampled(policy, row.observation, row.noise[1])
        return alpha * log_prob - both_q(params["critic"], row.observation, action).min()

    def temperature_loss(log_alpha, row):
        return -log_alpha * (sampled(params["policy"], row.observation, row.noise[1])[1] - 2 * 0.7)

    def gradient_of(loss, part):
        def mean(own):
            return jnp.average(jax.vmap(loss, (None, 0))(own, rows), weights=weight)

        return jax.jit(jax.grad(mean))(params[part])

    model = TwinCritics.build(Box((3,)), Box((2,), -2.0, 2.0), NETWORK)

    @jax.jit
    def actual(state, rows):
        return weighted_gradient(lambda *a: sac.losses(model, *a), state, rows, 7, None)[0]

    losses = {"critic": critic_loss, "policy": policy_loss, "temperature": temperature_loss}
    assert_close(actual(state, rows), {k: gradient_of(losses[k], k) for k in losses}, 1e-8)


def test_a_step_moves_each_part_at_its_rate_and_the_targets_by_tau(x64):
    """Adam's first step moves every parameter by its learning rate."""
    settings = {"learning_rate": 0.01, "critic_rate": 0.1, "tau": 0.25, "rate_decay": 1.0}
    agent, state = small_agent("gaussian", name="sac", **settings)
    state = moved(state, 1)._replace(progress=np.float64(0.5))
    new, _ = jax.jit(agent.update)(state, uneven_trajectory(agent, state), KEY)
    for part, rate in {"policy": 0.005, "temperature": 0.005, "critic": 0.05}.items():
        for a, b in zip(*(jax.tree.leaves(s.params[part]) for s in (new, state)), strict=True):
            np.testing.assert_allclose(abs(a - b), rate, rtol=1e-3)
    critics = new.params["critic"], state.target["critic"]
    assert_close(
        new.target["critic"], jax.tree.map(lambda a, b: a / 4 + 3 * b / 4, *critics), 1e-12
    )


def test_each_column_gets_the_priority_of_its_own_error(x64):
    """With no discount and a rate of 0, an error is the reward less Q, whatever its minibatch."""
    settings = {"gamma": 0.0, "learning_rate": 0.0, "critic_rate": 0.0, "minibatches": 4}
    agent, state = small_agent("gaussian", name="sac", prioritized=True, **settings)
    rows = uneven_trajectory(agent, state)
    ones = np.ones(rows.reward.shape)
    rows = rows._replace(
        valid=ones > 0, replayed=Replayed(rows.reward[..., None], ones, ones, ones)
    )
    q = jax.vmap(jax.vmap(lambda *row: both_q(state.params["critic"], *row)))(
        rows.observation[:-1], rows.action / 2
    )
    expected = (abs(q - rows.reward[..., None]).mean(-1) + 1e-6) ** 0.6
    assert_close(jax.jit(agent.update)(state, rows, KEY)[1][PRIORITY], expected, 1e-9)


@pytest.mark.parametrize(
    ("space", "network"),
    [
        ({"image": Box((3, 8, 8), frames=True), "gear": Discrete(3)}, NetworkConfig(hidden=(8,))),
        (Box((3,)), nn.Dense(5)),
    ],
    ids=["images", "own network"],
)
def test_critics_take_actions_beside_any_observation_and_share_nothing(space, network):
    actions = Composite({"push": Box((1,), 2, 4), "turn": Box((2,), -9, 9)})
    model = TwinCritics.build(space, actions, network)
    agent = sac.make(space, actions, network=network)
    state = jax.jit(agent.init)(jax.random.key(0))
    rows = jax.tree.map(lambda part: np.ones((2, *part.shape), part.dtype), space)
    q = model.bind(state).q(state.params["critic"], rows, np.array([[0.0, 0, 0], [1, 0, 0]]))
    assert len(np.unique(q)) == 4
    action, _, _ = agent.act(state, (), rows, None, greedy=True)
    np.testing.assert_allclose(action, [[3, 0, 0]] * 2, atol=0.3)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (Discrete(2), "needs continuous actions"),
        (Composite((Discrete(2), Box((1,), 0, 1))), "needs continuous actions"),
        (Box((2,), 0), "finite lower and upper bound"),
    ],
)
def test_actions_that_cannot_be_squashed_are_refused(actions, message):
    with pytest.raises(InputError, match=message):
        sac.make(Box((3,)), actions)
