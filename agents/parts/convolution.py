"""A convolution that is fast inside loops on every platform."""

import jax
import numpy as np


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve [row, height, width, in] images with a [size, size, in, out] kernel, unpadded."""
    form = by_patches if jax.default_backend() == "cpu" else native
    return form(images, kernel, stride)


def native(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def by_patches(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One gather and one matmul. XLA's own gradient is many times slower in a loop on CPUs."""
    rows, height, width, channels = images.shape
    size, _, _, features = kernel.shape
    down, across = (
        np.arange(0, extent - size + 1, stride)[:, None] + np.arange(size)
        for extent in (height, width)
    )
    pixels = (down[:, None, :, None] * width + across[None, :, None, :]).ravel()
    patches = images.reshape(rows, -1, channels).at[:, pixels].get(mode="promise_in_bounds")
    product = patches.reshape(-1, size * size * channels) @ kernel.reshape(-1, features)
    return product.reshape(rows, len(down), len(across), features)
