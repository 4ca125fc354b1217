"""Convolution and pooling that are fast inside loops on every platform."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

_LARGE_KERNEL = 2048
"""From this many weights on, XLA's own forward pass is the quicker on a CPU."""


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve [row, height, width, in] images with a [size, size, in, out] kernel, unpadded."""
    if jax.default_backend() != "cpu":
        return native(images, kernel, stride)
    return (_mixed if kernel.size >= _LARGE_KERNEL else by_patches)(images, kernel, stride)


def max_pool(images: jax.Array) -> jax.Array:
    """The maximum of 3 x 3 windows at a stride of 2, padded as "SAME" does.

    Made of slices, as `reduce_window` has a slow gradient on CPUs and no tangent in float64.
    """
    sides = [(extent % 2, 1) for extent in images.shape[1:3]]
    x = jnp.pad(images, ((0, 0), *sides, (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        shifted = [jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3)]
        x = functools.reduce(jnp.maximum, shifted)
    return x


def native(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _mixed(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`native`, but `by_patches` when it is differentiated, as derivatives need the patches."""
    return native(images, kernel, stride)


def _mixed_tangent(stride: int, inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    images, kernel = inputs
    pairs = (tangents[0], kernel), (images, tangents[1])
    moving = (pair for pair in pairs if not any(isinstance(x, SymbolicZero) for x in pair))
    terms = (by_patches(pair[0], pair[1], stride) for pair in moving)
    return by_patches(images, kernel, stride), functools.reduce(jnp.add, terms)


_mixed.defjvp(_mixed_tangent, symbolic_zeros=True)


def by_patches(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One gather and one matmul. XLA's own gradient is many times slower in a loop on CPUs.

    Windows that overlap downwards share bands of `stride` lines. Where it can, this gathers each
    band once and adds up the bands' products (after Cho and Brand 2017, arXiv:1706.06873).
    """
    rows, height, width, channels = images.shape
    size, _, _, features = kernel.shape
    tall, wide = ((extent - size) // stride + 1 for extent in (height, width))
    # Bands at the top and bottom are partly wasted, which a small image does not repay.
    bands = size // stride if size % stride == 0 and tall > size // stride else 1
    down = stride * np.arange(tall + bands - 1)[:, None] + np.arange(size // bands)
    across = stride * np.arange(wide)[:, None] + np.arange(size)
    pixels = down[:, None, :, None] * width + across[None, :, None, :]
    # Transposed, so that its gradient is a matmul with the long side last, which is quicker.
    kernel = kernel.reshape(bands, -1, features).swapaxes(1, 2).reshape(bands * features, -1)
    flat = jnp.asarray(images).reshape(rows, -1, channels)
    patches = flat.at[:, pixels.ravel()].get(mode="promise_in_bounds")
    product = jnp.inner(patches.reshape(-1, kernel.shape[1]), kernel)
    product = product.reshape(rows, len(down), wide, -1)
    parts = enumerate(jnp.split(product, bands, axis=-1))
    return functools.reduce(jnp.add, (part[:, band : band + tall] for band, part in parts))
