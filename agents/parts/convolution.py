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
    """One gather and one matmul. XLA's own gradient is many times slower in a loop on CPUs."""
    rows, height, width, channels = images.shape
    size, _, _, features = kernel.shape
    down, across = (
        np.arange(0, extent - size + 1, stride)[:, None] + np.arange(size)
        for extent in (height, width)
    )
    pixels = (down[:, None, :, None] * width + across[None, :, None, :]).reshape(-1, size * size)
    kernel = kernel.reshape(-1, features)
    if len(kernel) % 256 == 0:
        # Patches this long collide in the cache, which halves the speed of the kernel's
        # gradient. One more pixel, with no weight, breaks the pattern.
        pixels = np.pad(pixels, ((0, 0), (0, 1)), "edge")
        kernel = jnp.pad(kernel, ((0, channels), (0, 0)))
    flat = images.reshape(rows, -1, channels)
    patches = flat.at[:, pixels.ravel()].get(mode="promise_in_bounds")
    product = patches.reshape(-1, len(kernel)) @ kernel
    return product.reshape(rows, len(down), len(across), features)
