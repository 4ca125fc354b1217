"""A Kronecker-factored approximation of the Fisher matrix, as a preconditioner for CG.

A layer's block is taken to be A (x) G, where A is the second moment of its inputs and G that of
the gradients in its outputs (Martens and Grosse 2015, arXiv:1503.05671). A convolution's A is over
patches, and its G is summed over positions (Grosse and Martens 2016, arXiv:1602.01407).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_factor, cho_solve
from jax.typing import ArrayLike

from ..types import Params, PyTree
from .chunks import over_chunks, scale_rows
from .collectives import all_mean, varying
from .networks.layers import Layer, layer_signals, leaf_name
from .platforms import by_platform

MAX_WIDTH = 640
"""The widest factor that is kept whole. It is enough for the Nature CNN's convolutions."""
_LEAST_DAMPING = 1e-5  # As a share of a factor's trace, so that float32 can invert it.


class Wide(NamedTuple):
    """A second moment that is too wide to keep, with its covariance taken to be diagonal."""

    mean: jax.Array
    mean_square: jax.Array


class Factors(NamedTuple):
    """One layer's. Each is a matrix, or is `Wide`."""

    inputs: PyTree
    """A. A bias counts as the weight of a last input that is always 1."""
    gradients: Any
    """G."""


def kronecker_factors(
    log_prob: Callable[[Params, PyTree], jax.Array],
    params: Params,
    inputs: PyTree,
    weight: jax.Array | None = None,
    *,
    chunk_size: int | None = None,
    axis_name: str | None = None,
) -> dict[Layer, Factors]:
    """The factors of each `nn.Dense` and `nn.Conv` in a Flax model, as means over rows.

    Args:
        log_prob: Maps parameters and [row, ...] inputs to each row's log-probability of an action
            that was sampled from the model. It must pass the parameters to `apply` as they are.
        params: Where the Fisher matrix is approximated.
        inputs: A pytree with [row, ...] leaves, the actions among them.
        weight: [row] weights or a mask, or [row, step] ones for sequences. By default all 1.
        chunk_size: The most rows to work on at a time. Each step of a sequence counts as a row.
        axis_name: The axis that rows are sharded over. The factors take one all-reduce.

    >>> import flax.linen as nn
    >>> layer, x = nn.Dense(1, use_bias=False), jnp.array([[1.0], [3.0]])
    >>> params = layer.init(jax.random.key(0), x)
    >>> factors = kronecker_factors(lambda p, x: layer.apply(p, x)[:, 0], params, x)
    >>> vector = {"params": {"kernel": jnp.array([[10.0]])}}
    >>> kronecker_preconditioner(factors)(vector)["params"]["kernel"].round(3)
    Array([[2.]], dtype=float32)
    """
    dtype = jnp.result_type(*jax.tree.leaves(params))
    rows = len(jax.tree.leaves(inputs)[0])
    weight = jnp.ones(rows, dtype) if weight is None else jnp.asarray(weight, dtype)
    weight = varying(weight, axis_name)
    sums = factor_sums(log_prob, params, inputs, weight, chunk_size, axis_name)
    return all_mean(sums, weight.sum(), axis_name)


def factor_sums(
    log_prob: Callable[[Params, PyTree], jax.Array],
    params: Params,
    inputs: PyTree,
    weight: jax.Array,
    chunk_size: int | None,
    axis_name: str | None,
) -> dict[Layer, Factors]:
    """This shard's weighted sums, for a caller that has an all-reduce to send them with."""
    # Copied, so that no two leaves are one object, and none is NumPy's.
    params = jax.tree.map(jnp.copy, varying(params, axis_name))

    def chunk(rows: PyTree, weight: jax.Array) -> tuple[dict[Layer, Factors], None]:
        def total(params: Params) -> jax.Array:
            return jnp.where(weight > 0, log_prob(params, rows), 0).sum()

        sums = {}
        for layer, signals in layer_signals(total, params).items():
            if any(signal.size % (weight.size * signal.shape[-1]) for signal in signals):
                continue  # This layer is not applied to each row.
            x, gradients = (
                signal.reshape(weight.size, -1, signal.shape[-1]).astype(weight.dtype)
                for signal in signals
            )
            if layer.bias:
                x = jnp.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1)
            by_position = weight.ravel() / x.shape[1]
            sums[layer] = Factors(_outer_sum(x, by_position), _outer_sum(gradients, weight.ravel()))
        return sums, None

    return over_chunks(chunk, inputs, weight, chunk_size, axis_name)[0]


def kronecker_preconditioner(
    factors: dict[Layer, Factors], damping: ArrayLike = 0.0
) -> Callable[[Params], Params]:
    """Return a function that approximates v -> (F + damping I)^-1 v, for `conjugate_gradient`.

    Parameters that have no factors, such as a recurrent cell's or a Gaussian's log-deviations, are
    passed through as they are. Nothing is communicated.
    """
    inverses = {layer: _inverses(pair, damping) for layer, pair in factors.items()}

    def precondition(vector: Params) -> Params:
        pairs, form = jax.tree.flatten_with_path(vector)
        leaves = {leaf_name(path): leaf for path, leaf in pairs}
        for layer, (by_inputs, by_gradients) in inverses.items():
            kernel = leaves[layer.kernel]
            matrix = kernel.reshape(-1, kernel.shape[-1])
            size = len(matrix)
            if layer.bias:
                matrix = jnp.concatenate([matrix, leaves[layer.bias][None]])
            matrix = by_gradients(by_inputs(matrix).T).T
            leaves[layer.kernel] = matrix[:size].reshape(kernel.shape)
            if layer.bias:
                leaves[layer.bias] = matrix[size]
        return form.unflatten(leaves.values())

    return precondition


def _outer_sum(vectors: jax.Array, weight: jax.Array) -> Any:
    """The weighted sum of the outer products of [row, position, width] vectors."""
    weighted = scale_rows(weight, vectors)
    if vectors.shape[-1] > MAX_WIDTH:
        return Wide(weighted.sum((0, 1)), (weighted * vectors).sum((0, 1)))
    weighted, vectors = (each.reshape(-1, each.shape[-1]) for each in (weighted, vectors))
    return jnp.matmul(weighted.T, vectors, precision="highest")


def _inverses(factors: Factors, damping: ArrayLike) -> list[Callable[[jax.Array], jax.Array]]:
    """The damping is shared out by the sizes of the two factors (Martens and Grosse, 6.3)."""
    diagonals = [f.mean_square if isinstance(f, Wide) else jnp.diagonal(f) for f in factors]
    a, g = (diagonal.mean() + 1e-12 for diagonal in diagonals)
    shares = jnp.sqrt(damping * a / g), jnp.sqrt(damping * g / a)
    return [
        _inverse(factor, jnp.maximum(share, _LEAST_DAMPING * diagonal.sum() + 1e-12))
        for factor, share, diagonal in zip(factors, shares, diagonals, strict=True)
    ]


def _inverse(factor: Any, damping: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """The function that multiplies a matrix by (factor + damping I)^-1, from the left."""
    if isinstance(factor, Wide):  # A diagonal plus an outer product, by Sherman and Morrison.
        diagonal = jnp.maximum(factor.mean_square - factor.mean**2, 0) + damping
        u = factor.mean / diagonal
        v = u / (1 + (factor.mean * u).sum())
        return lambda m: m / diagonal[:, None] - u[:, None] * _product(v[None], m)
    damped = factor + damping * jnp.eye(len(factor), dtype=factor.dtype)
    # On a CPU, batched factorisations can deadlock XLA's threads (jax 0.10).
    inverse = by_platform(damped, cpu=sequential_vmap(_invert), default=_invert)
    return lambda matrix: _product(inverse, matrix)


def _invert(matrix: jax.Array) -> jax.Array:
    return cho_solve(cho_factor(matrix), jnp.zeros_like(matrix) + jnp.eye(len(matrix), dtype=int))


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")
