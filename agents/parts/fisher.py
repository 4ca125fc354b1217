"""Products with a model's Fisher information matrix, without forming it."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ..types import Observation, Params, PyTree
from .chunks import over_chunks, scale_rows
from .collectives import all_mean, varying
from .distributions import Distribution


def fisher_vector_product(
    model: Callable[[Params, Observation], Distribution | dict[str, Distribution]],
    params: Params,
    inputs: PyTree,
    weight: jax.Array | None = None,
    *,
    damping: ArrayLike = 0.0,
    chunk_size: int | None = None,
    axis_name: str | None = None,
) -> Callable[[Params], Params]:
    """Return the function v -> (F + damping I) v, over pytrees shaped like `params`.

    F is the weighted mean over rows of J'MJ, the Gauss-Newton form (Schulman et al. 2015,
    appendix C.1): J is the Jacobian of `model(params, inputs)`, a `Categorical`,
    `MultiCategorical` or `Gaussian`, and M is that distribution's own Fisher matrix.

    Args:
        model: Maps parameters and [row, ...] inputs to a distribution for each row, or to a dict
            of independent ones.
        params: Where the model is linearised.
        inputs: A pytree with [row, ...] leaves.
        weight: [row] weights or a mask. By default all rows count alike. For a recurrent model,
            whose rows are sequences with a distribution at each step, they are [row, step].
        damping: Added to the diagonal.
        chunk_size: With no more weights than this, the model is linearised once and its
            activations are kept. With more, each product linearises one chunk after another.
        axis_name: The axis that rows are sharded over. A product takes one all-reduce.

    >>> from shoal.agents.parts import Gaussian
    >>> model = lambda w, x: Gaussian(x * w, jnp.zeros_like(x))
    >>> fisher_vector_product(model, jnp.ones(1), jnp.array([[1.0], [3.0]]))(jnp.ones(1))
    Array([5.], dtype=float32)
    """
    leaves = jax.tree.leaves(inputs)
    dtype = jnp.result_type(*jax.tree.leaves(params))
    weight = jnp.ones(len(leaves[0]), dtype) if weight is None else jnp.asarray(weight, dtype)
    chex.assert_rank(weight, {1, 2})
    chex.assert_tree_shape_prefix(inputs, weight.shape[:1])
    params, weight = varying((params, weight), axis_name)

    def linearize(rows: PyTree, weight: jax.Array) -> Callable[[Params], Params]:
        # CG needs a symmetric product, which a GPU's default TF32 rounding does not give.
        with jax.default_matmul_precision("highest"):
            distribution, push = jax.linearize(lambda p: model(p, rows), params)
        pull = jax.linear_transpose(push, params)

        def weighted_sum(vector: Params) -> Params:
            curved = jax.tree.map(
                lambda each, tangent: each.fisher_product(tangent),
                distribution,
                push(vector),
                is_leaf=lambda node: not isinstance(node, dict),
            )
            return pull(jax.tree.map(lambda leaf: scale_rows(weight, leaf), curved))[0]

        return weighted_sum

    def chunked_sum(vector: Params) -> Params:
        def chunk(rows: PyTree, weight: jax.Array) -> tuple[PyTree, None]:
            return linearize(rows, weight)(vector), None

        return over_chunks(chunk, inputs, weight, chunk_size, axis_name)[0]

    fits = chunk_size is None or weight.size <= chunk_size
    local_sum = linearize(inputs, weight) if fits else chunked_sum

    def product(vector: Params) -> Params:
        mean = all_mean(local_sum(varying(vector, axis_name)), weight.sum(), axis_name)
        return jax.tree.map(lambda fv, v: fv + damping * v, mean, vector)

    return product
