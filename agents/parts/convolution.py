"""Convolution and pooling that are fast inside loops on every platform."""

import functools

import jax
import jax.numpy as jnp
import numpy as np


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve [row, height, width, in] images with a [size, size, in, out] kernel, unpadded."""
    form = by_patches if jax.default_backend() == "cpu" else native
    return form(images, kernel, stride)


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
    flat = images.reshape(rows, -1, channels)
    patches = flat.at[:, pixels.ravel()].get(mode="promise_in_bounds")
    product = jnp.inner(patches.reshape(-1, kernel.shape[1]), kernel)
    product = product.reshape(rows, len(down), wide, -1)
    parts = enumerate(jnp.split(product, bands, axis=-1))
    return functools.reduce(jnp.add, (part[:, band : band + tall] for band, part in parts))
