import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import sharded
from jax.flatten_util import ravel_pytree

from shoal.agents import fisher_vector_product
from shoal.agents.parts import Categorical, Gaussian

RNG = np.random.default_rng(0)
PARAMS = {"first": RNG.normal(size=(3, 4)), "second": RNG.normal(size=(4, 4)) / 2}
INPUTS = RNG.normal(size=(20, 3)) * np.geomspace(0.1, 5, 20)[:, None]
WEIGHT = np.r_[np.ones(9), 0, 0, 1, 0, 0, 1, np.zeros(5)]
VECTOR = jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape), PARAMS)


def outputs(params, x):
    return jnp.tanh(x @ params["first"]) @ params["second"]


MODELS = {
    "categorical": lambda params, x: Categorical(outputs(params, x)),
    "gaussian": lambda params, x: Gaussian(*jnp.split(outputs(params, x), 2, axis=-1)),
}


def explicit_product(kind):
    """F v from the definition, F = E[score score'], by exact sums and exact quadrature."""
    with jax.enable_x64(True):
        flat, unravel = ravel_pytree(PARAMS)
        out = np.asarray(outputs(PARAMS, INPUTS))
        if kind == "categorical":
            mass = np.exp(out) / np.exp(out).sum(1, keepdims=True)

            def log_density(flat):
                return jax.nn.log_softmax(outputs(unravel(flat), INPUTS))
        else:
            nodes, weights = np.polynomial.hermite_e.hermegauss(4)
            noise = np.stack(np.meshgrid(nodes, nodes), -1).reshape(1, -1, 2)
            mass = np.tile(np.outer(weights, weights).ravel() / weights.sum() ** 2, (len(out), 1))
            actions = out[:, None, :2] + np.exp(out[:, None, 2:]) * noise

            def log_density(flat):
                out = outputs(unravel(flat), INPUTS)[:, None]
                density = jax.scipy.stats.norm.logpdf(actions, out[..., :2], jnp.exp(out[..., 2:]))
                return density.sum(-1)

        score = np.asarray(jax.jit(jax.jacfwd(log_density))(flat))
        matrix = np.einsum("r,ra,rai,raj->ij", WEIGHT / WEIGHT.sum(), mass, score, score)
        return (matrix + 0.1 * np.eye(len(flat))) @ np.asarray(ravel_pytree(VECTOR)[0])


def product(kind, chunk_size):
    def function(replicated, data, axis_name=None):
        params, vector = replicated
        options = {"damping": 0.1, "chunk_size": chunk_size, "axis_name": axis_name}
        return ravel_pytree(fisher_vector_product(MODELS[kind], params, *data, **options)(vector))[
            0
        ]

    return function


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("chunk_size", [None, 7])
@pytest.mark.parametrize(("double", "tolerance"), [(True, 1e-11), (False, 2e-5)])
def test_matches_the_explicit_matrix(kind, chunk_size, double, tolerance):
    with jax.enable_x64(double):
        actual = jax.jit(product(kind, chunk_size))((PARAMS, VECTOR), (INPUTS, WEIGHT))
    np.testing.assert_allclose(actual, explicit_product(kind), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("transform", "count", "chunk_size"),
    [
        ("shard_map", 1, None),
        ("shard_map", 2, None),
        ("shard_map", 4, 2),
        ("unchecked", 4, None),
        ("pmap", 4, 2),
        ("vmap", 4, 2),
    ],
)
def test_unequal_shards_give_the_whole_batch_product(x64, kind, transform, count, chunk_size):
    function = sharded(transform, count, product(kind, chunk_size), (0, 0))
    actual = function((PARAMS, VECTOR), (INPUTS, WEIGHT))
    np.testing.assert_allclose(actual, explicit_product(kind), rtol=1e-11, atol=1e-11)
