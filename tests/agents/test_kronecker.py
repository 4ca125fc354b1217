"""Kronecker factors against explicit sums, and their inverse against a dense one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import assert_close, sharded
from jax.flatten_util import ravel_pytree

from shoal.agents import NetworkConfig, kronecker_factors, kronecker_preconditioner
from shoal.agents.parts import kronecker
from shoal.agents.parts.networks.torsos import make_torso
from shoal.envs import Box

pytestmark = pytest.mark.usefixtures("x64")
ROWS = 12
WEIGHT = np.array([1, 2, 0.5, 1, 0, 1, 0, 0, 3, 0, 0, 0])


class TwoLayers(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = jnp.tanh(nn.Dense(4, name="first")(x))
        return nn.Dense(2, use_bias=False, name="last")(hidden) * self.param("gain", ones, (1, 2))


def ones(_, shape):
    return jnp.ones(shape)


def problem(module, shape):
    """Parameters, rows, and the log-probability of a unit Gaussian about the module's output."""
    rng = np.random.default_rng(0)
    x = rng.normal(0.5, 1, (ROWS, *shape))
    output, like = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape), like["params"])

    def log_prob(params, rows):
        errors = module.apply({"params": params}, rows[0]) - rows[1]
        return -0.5 * (errors**2).reshape(len(errors), -1).sum(-1)

    return log_prob, params, (x, rng.normal(size=output.shape))


def by_name(factors):
    return {layer.kernel: pair for layer, pair in factors.items()}


def second_moment(vectors):
    return sum(w * np.outer(v, v) for w, v in zip(WEIGHT, vectors, strict=True)) / WEIGHT.sum()


def damped_block(a, g, damping):
    pi = np.sqrt((np.trace(a) / len(a)) / (np.trace(g) / len(g)))
    return np.kron(a + pi * damping**0.5 * np.eye(len(a)), g + damping**0.5 / pi * np.eye(len(g)))


@pytest.mark.parametrize("chunk_size", [None, 5])
def test_dense_factors_are_those_of_backpropagation_by_hand(chunk_size):
    log_prob, params, (x, y) = problem(TwoLayers(), (3,))
    hidden = np.tanh(x @ params["first"]["kernel"] + params["first"]["bias"])
    last = (y - hidden @ params["last"]["kernel"] * params["gain"]) * params["gain"]
    first = last @ params["last"]["kernel"].T * (1 - hidden**2)
    expected = {
        "first/kernel": (np.c_[x, np.ones(ROWS)], first),
        "last/kernel": (hidden, last),
    }
    factors = by_name(kronecker_factors(log_prob, params, (x, y), WEIGHT, chunk_size=chunk_size))
    assert factors.keys() == expected.keys()
    for name, pair in factors.items():
        assert_close(tuple(pair), tuple(map(second_moment, expected[name])), 1e-12)


def test_the_factors_of_one_row_multiply_to_its_gradients_outer_product():
    log_prob, params, rows = problem(TwoLayers(), (3,))
    row = jax.tree.map(lambda leaf: leaf[:1], rows)
    gradient = jax.grad(lambda params: log_prob(params, row)[0])(params)["first"]
    flat = np.r_[gradient["kernel"], gradient["bias"][None]].ravel()
    a, g = by_name(kronecker_factors(log_prob, params, row))["first/kernel"]
    np.testing.assert_allclose(np.kron(a, g), np.outer(flat, flat), atol=1e-12)


@pytest.mark.parametrize("kind", ["flax", "built in"])
def test_a_convolutions_factors_are_over_its_patches(kind):
    if kind == "flax":
        module, shape, stride = nn.Conv(3, (3, 3), 2, "VALID"), (7, 9, 2), 2
    else:
        module = make_torso(NetworkConfig("tiny_cnn", ()), Box((5, 6, 2)))
        shape, stride = (5, 6, 2), 1
    log_prob, params, (x, y) = problem(module, shape)
    bias, kernel = jax.tree.leaves(params)
    patches = np.array(
        [
            np.c_[x[:, i : i + 3, j : j + 3].reshape(ROWS, -1), np.ones(ROWS)]
            for i in range(0, shape[0] - 2, stride)
            for j in range(0, shape[1] - 2, stride)
        ]
    )
    outputs = patches @ np.r_[kernel.reshape(18, -1), bias[None]]
    errors = y.reshape(ROWS, len(patches), -1).swapaxes(0, 1) - outputs
    errors *= True if kind == "flax" else outputs > 0  # The built-in torso ends in a ReLU.
    ((a, g),) = kronecker_factors(log_prob, params, (x, y), WEIGHT).values()
    np.testing.assert_allclose(a, sum(map(second_moment, patches)) / len(patches), atol=1e-12)
    np.testing.assert_allclose(g, sum(map(second_moment, errors)), atol=1e-12)


@pytest.mark.parametrize("max_width", [640, 3])
def test_the_preconditioner_inverts_the_explicit_kronecker_product(monkeypatch, max_width):
    log_prob, params, rows = problem(TwoLayers(), (3,))
    a, g = by_name(kronecker_factors(log_prob, params, rows, WEIGHT))["first/kernel"]
    monkeypatch.setattr(kronecker, "MAX_WIDTH", max_width)
    factors = kronecker_factors(log_prob, params, rows, WEIGHT)
    if max_width == 3:  # Only the diagonal of the covariance is kept.
        means = [side.mean for side in by_name(factors)["first/kernel"]]
        np.testing.assert_allclose(means[0], a[-1])
        a, g = (
            np.outer(mean, mean) + np.diag(np.diag(whole) - mean**2)
            for whole, mean in zip((a, g), means, strict=True)
        )
    result = kronecker_preconditioner(factors, 0.1)(params)

    def flat(layer):
        return np.r_[layer["kernel"], layer["bias"][None]].ravel()

    expected = np.linalg.solve(damped_block(a, g, 0.1), flat(params["first"]))
    np.testing.assert_allclose(flat(result["first"]), expected, rtol=1e-9)
    assert (result["gain"] == params["gain"]).all(), "it has no factors"


@pytest.mark.parametrize("weight", [WEIGHT, 0 * WEIGHT], ids=["singular", "no rows"])
def test_without_damping_it_is_still_positive_definite_in_float32(weight):
    with jax.enable_x64(False):
        log_prob, params, (x, y) = problem(TwoLayers(), (8,))
        factors = kronecker_factors(log_prob, params, (100 * x, y), weight)
        flat, unravel = ravel_pytree(params)
        precondition = kronecker_preconditioner(factors)
        images = jax.vmap(lambda v: ravel_pytree(precondition(unravel(v)))[0])(jnp.eye(len(flat)))
    assert np.isfinite(images).all() and (np.diag(images) > 0).all()


@pytest.mark.parametrize(("transform", "count"), [("shard_map", 4), ("pmap", 2), ("vmap", 4)])
def test_factors_do_not_depend_on_sharding(transform, count):
    log_prob, params, rows = problem(TwoLayers(), (3,))

    def function(params, data, axis_name=None):
        factors = kronecker_factors(log_prob, params, *data, chunk_size=2, axis_name=axis_name)
        return factors, kronecker_preconditioner(factors, 0.1)(params)

    result = sharded(transform, count, function, (0, 0))(params, (rows, WEIGHT))
    assert_close(result, function(params, (rows, WEIGHT)), 1e-11)


def test_layers_under_a_transformation_or_not_applied_to_rows_are_left_out():
    class Odd(nn.Module):
        @nn.compact
        def __call__(self, x):
            shared = nn.Dense(3, name="shared")
            x = shared(shared(x)) + nn.Dense(3, name="constant")(jnp.ones((1, 2)))
            x = nn.remat(nn.Dense)(3, name="remade")(nn.LayerNorm()(x))
            return nn.RNN(nn.GRUCell(2, param_dtype=float))(x[:, None])

    log_prob, params, rows = problem(Odd(), (3,))
    factors = jax.jit(lambda params: kronecker_factors(log_prob, params, rows))(params)
    assert list(by_name(factors)) == ["shared/kernel"]
