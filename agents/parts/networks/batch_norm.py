"""The running statistics of the `nn.BatchNorm` layers in a user's torso.

Layers always use their running statistics, and those are measured on the whole batch, once in an
update. So a result depends on no minibatch, chunk or shard, and a policy acts as it was trained.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ...types import PyTree
from ..chunks import over_chunks
from ..collectives import all_mean


def with_batch(
    statistics: PyTree,
    forward: Callable[[PyTree], Any],
    rows: PyTree,
    weight: jax.Array,
    steps: jax.Array,
    chunk_size: int,
    axis_name: str | None,
) -> PyTree:
    """Flax's `batch_stats`, after `forward` has met these [row] inputs with them.

    A layer keeps its `momentum` to the power of `steps` of what it had.
    """
    layers = jax.tree.leaves(statistics, is_leaf=_is_layer)
    # A layer is known by its arrays, as a module's own path starts wherever `apply` was called.
    index_of, momenta = {id(layer["mean"]): index for index, layer in enumerate(layers)}, {}

    def chunk(rows: PyTree, weight: jax.Array) -> tuple[PyTree, None]:
        sums = {}

        def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> jax.Array:
            module = context.module
            if isinstance(module, nn.BatchNorm) and context.method_name == "__call__":
                mean = module.get_variable("batch_stats", "mean")
                inputs = jnp.moveaxis(args[0], module.axis, -1).reshape(len(weight), -1, mean.size)
                shift = inputs - mean[None, None]  # About the old mean, which keeps precision.
                index = index_of[id(mean)]
                sums[index] = weight @ shift.mean(axis=1), weight @ (shift**2).mean(axis=1)
                momenta[index] = module.momentum
            return method(*args, **kwargs)

        with nn.intercept_methods(intercept):
            forward(rows)
        return sums, None

    sums, _ = over_chunks(chunk, rows, weight, chunk_size, axis_name)
    for index, (shift, square) in all_mean(sums, weight.sum(), axis_name).items():
        old, share = layers[index], 1 - momenta[index] ** steps
        variance = (1 - share) * (old["var"] + share * shift**2) + share * (square - shift**2)
        layers[index] = {"mean": old["mean"] + share * shift, "var": jnp.maximum(variance, 0)}
    return jax.tree.structure(statistics, is_leaf=_is_layer).unflatten(layers)


def _is_layer(node: PyTree) -> bool:
    return isinstance(node, dict) and node.keys() == {"mean", "var"}
