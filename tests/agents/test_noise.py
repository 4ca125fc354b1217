import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import KEY, assert_close, sharded, small_agent, uneven_trajectory

from shoal.agents.parts.gradients.mean import mean_gradient
from shoal.agents.parts.gradients.noise import NOISE, SIGNAL
from shoal.envs import Trajectory
from shoal.experiments.runs.record import Record
from shoal.launch.runner import UpdateReport

TRUE_GRADIENT, DEVIATIONS = np.array([0.3, -0.4, 0, 0]), np.array([1.0, 2, 3, 6])
TRUE_SCALE = (1 + 4 + 9 + 36) / 0.25


def estimate(_, data, axis_name=None):
    """For [time, env, ...] gradients and weights."""
    gradients, weight = data

    def total(params, rows, weight):
        return weight @ rows @ params, ({}, 2 * rows)

    rows, flat = gradients.reshape(weight.size, -1), weight.ravel()
    params, num_envs = jnp.zeros_like(rows[0]), weight.shape[1]
    mean, figures, values = mean_gradient(total, params, rows, flat, flat, num_envs, 7, axis_name)
    return mean, figures, abs(values - 2 * rows).max()


def draw(rng, *shape):
    gradients = rng.normal(size=(*shape, 4)) * DEVIATIONS + TRUE_GRADIENT
    return gradients, (rng.random(shape) < np.linspace(1, 0.4, shape[-1])).astype(float)


def test_a_known_noise_scale_is_recovered_from_batches_below_it():
    batches = draw(np.random.default_rng(0), 4000, 32, 6)
    _, figures, _ = jax.jit(jax.vmap(lambda data: estimate(None, data)))(batches)
    assert figures[NOISE].mean() / figures[SIGNAL].mean() == pytest.approx(TRUE_SCALE, rel=0.1)


def test_a_runs_running_estimate_settles_on_it():
    batches = draw(np.random.default_rng(1), 400, 400, 6)
    figures = jax.device_get(jax.jit(jax.vmap(lambda data: estimate(None, data)[1]))(batches))
    record = Record()
    assert record.ratio("noise_scale") is None
    for signal, noise in zip(figures[SIGNAL].tolist(), figures[NOISE].tolist(), strict=True):
        record.count(UpdateReport(1, 1, 0, 0.0, None, {SIGNAL: signal, NOISE: noise}))
    assert record.ratio("noise_scale") == pytest.approx(TRUE_SCALE, rel=0.25)


@pytest.mark.parametrize(("num_envs", "shards"), [(4, 1), (3, 1), (4, 2), (6, 2), (4, 4)])
def test_the_estimate_is_the_papers_on_any_number_of_shards(x64, num_envs, shards):
    gradients = draw(np.random.default_rng(2), 10, num_envs)[0]
    weight = np.ones((10, num_envs))
    weight[5:, ::2] = 1 if num_envs % 2 == 0 else 0  # Both halves have equally many rows.
    halves = [gradients[:, i::2][weight[:, i::2] > 0] for i in (0, 1)]
    whole, b = np.concatenate(halves).mean(0), len(halves[0])
    small, big = np.mean([(half.mean(0) ** 2).sum() for half in halves]), whole @ whole
    expected = {SIGNAL: 2 * big - small, NOISE: (small - big) / (1 / b - 1 / (2 * b))}
    result = sharded("unchecked", shards, estimate, (1, 1))((), (gradients, weight))
    assert_close(result, (whole, expected, 0), 1e-12)


def test_one_environment_gives_no_estimate():
    mean, figures, _ = estimate(None, (jnp.ones((5, 1, 4)), jnp.ones((5, 1))))
    assert_close((mean, figures), (np.ones(4), {SIGNAL: 0, NOISE: 0}), 1e-6)


@pytest.mark.parametrize("name", [pytest.param("ppo", marks=pytest.mark.slow), "a2c"])
def test_measuring_the_noise_does_not_change_an_update(x64, name):
    plain, state = small_agent(name=name)
    trajectory = uneven_trajectory(plain, state)
    expected, _ = jax.jit(plain.update)(state, trajectory, KEY)
    agent, state = small_agent(name=name, measure_noise=True)

    def update(state, trajectory, axis_name):
        return agent.update(state, trajectory, KEY, axis_name)

    program = sharded("shard_map", 2, update, Trajectory.env_axes())
    new, diagnostics = program(*jax.device_get((state, trajectory)))
    assert_close(new.params, expected.params, 1e-9)
    assert diagnostics[NOISE] > 0
