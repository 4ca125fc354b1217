"""The inputs of a Flax model's dense and convolutional layers, and their outputs' gradients."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

from ...types import Params
from .torsos import Torso

_PATCHES_PER_SIDE = 4  # Neighbouring patches are much alike, and all of them would cost too much.


class Layer(NamedTuple):
    """Where a layer's parameters are, as the `leaf_name` of each."""

    kernel: str
    bias: str
    """Empty if it has none."""

    def __str__(self) -> str:
        return self.kernel


def leaf_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


class Signals(NamedTuple):
    inputs: jax.Array
    """[..., input] or, for a convolution, a grid of its patches: [row, patch, input]."""
    gradients: jax.Array
    """[..., output]: the gradient in the layer's output, before its activation."""


class _Call(NamedTuple):
    inputs: jax.Array
    kernel: jax.Array
    bias: jax.Array | None
    strides: Any = None


def layer_signals(function: Callable[[Any], jax.Array], params: Params) -> dict[Layer, Signals]:
    """The signals of each layer that the scalar `function(params)` calls.

    These are `nn.Dense`, two-dimensional `nn.Conv`, and the convolutions of the built-in torsos.
    A layer that is called twice gives its first call. One that is called under a transformation,
    as a recurrent cell is under `scan`, is left out.
    """
    # A layer is known by its arrays, as a module's own path starts wherever `apply` was called.
    names = {id(leaf): leaf_name(path) for path, leaf in jax.tree.leaves_with_path(params)}

    def perturbed(offsets: dict[Layer, jax.Array]) -> tuple[jax.Array, dict[Layer, Any]]:
        seen, trace = {}, get_opaque_trace_state()

        def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            output = method(*args, **kwargs)
            call = _as_call(context.module, context.method_name, [*args, *kwargs.values()])
            if call is None or id(call.kernel) not in names or get_opaque_trace_state() != trace:
                return output
            layer = Layer(names[id(call.kernel)], names.get(id(call.bias), ""))
            if layer in seen:
                return output
            seen[layer] = _patches(call) if call.strides else call.inputs, output
            return output + offsets[layer] if offsets else output

        with nn.intercept_methods(intercept):
            return function(params), seen

    _, shapes = jax.eval_shape(lambda: perturbed({}))
    zeros = {layer: _zeros(output) for layer, (_, output) in shapes.items()}
    gradients, seen = jax.grad(perturbed, has_aux=True)(zeros)
    return {layer: Signals(seen[layer][0], gradients[layer]) for layer in seen}


def _as_call(module: nn.Module, method: str, arguments: list[Any]) -> _Call | None:
    if isinstance(module, Torso) and method == "convolution":
        images, kernel, bias, stride = arguments
        return _Call(images, kernel, bias, stride)
    if method != "__call__" or type(module) not in (nn.Dense, nn.Conv):
        return None
    call = _Call(arguments[0], *(module.get_variable("params", n) for n in ("kernel", "bias")))
    if not isinstance(module, nn.Conv):
        return call
    if call.inputs.ndim != 4 or np.ndim(call.kernel) != 4 or module.feature_group_count != 1:
        return None
    fits = all(np.greater_equal(call.inputs.shape[1:3], call.kernel.shape[:2]))
    return call._replace(strides=module.strides or 1) if fits else None


def _patches(call: _Call) -> jax.Array:
    """An even grid of the patches that lie within the image, each flattened as the kernel is."""

    def pixels(axis: int) -> np.ndarray:
        size, stride = call.kernel.shape[axis], np.broadcast_to(call.strides, 2)[axis]
        count = (call.inputs.shape[1 + axis] - size) // stride + 1
        chosen = np.linspace(0, count - 1, min(count, _PATCHES_PER_SIDE)).round().astype(int)
        return stride * chosen[:, None] + np.arange(size)

    down, across = pixels(0), pixels(1)
    patches = call.inputs[:, down[:, None, :, None], across[None, :, None, :]]
    return patches.reshape(len(patches), len(down) * len(across), -1)


def _zeros(like: jax.ShapeDtypeStruct) -> jax.Array:
    """They vary over shards as the output does, or `shard_map` would add up their gradients."""
    zeros, kind = jnp.zeros(like.shape, like.dtype), like.manual_axis_type
    return jax.lax.pcast(zeros, tuple(kind.varying), to="varying") if kind else zeros
