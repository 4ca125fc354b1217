"""Convolution and pooling that are fast inside loops on every platform."""

import functools
import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve [row, height, width, in] images with a [size, size, in, out] kernel, unpadded."""
    return (by_patches if jax.default_backend() == "cpu" else native)(images, kernel, stride)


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

    Windows that overlap downwards share bands of `stride` lines. Where it pays, this gathers each
    band once and adds up the bands' products (after Cho and Brand 2017, arXiv:1706.06873).
    """
    rows, height, width, _ = images.shape
    size, _, _, features = kernel.shape
    tall, wide = ((extent - size) // stride + 1 for extent in (height, width))
    # Bands at the top and bottom are partly wasted, which thin ones or few do not repay.
    bands = size // stride if stride > 1 and size % stride == 0 and tall > size // stride else 1
    run = math.gcd(size, stride, width)
    down = stride * np.arange(tall + bands - 1)[:, None] + np.arange(size // bands)
    across = stride * np.arange(wide)[:, None] + np.arange(0, size, run)
    starts = down[:, None, :, None] * width + across[None, :, None, :]
    patches = _gather_runs(images, starts.ravel(), run)
    # Transposed, so that its gradient is a matmul with the long side last, which is quicker.
    kernel = kernel.reshape(bands, -1, features).swapaxes(1, 2).reshape(bands * features, -1)
    product = jnp.inner(patches.reshape(-1, kernel.shape[1]), kernel)
    product = product.reshape(rows, len(down), wide, -1)
    parts = enumerate(jnp.split(product, bands, axis=-1))
    return functools.reduce(jnp.add, (part[:, band : band + tall] for band, part in parts))


def _gather_runs(images: jax.Array, starts: np.ndarray, run: int) -> jax.Array:
    """From each image, the `run` pixels from each of the flat `starts`, which are its multiples."""
    rows, height, width, channels = images.shape
    index = (height * width // run * jnp.arange(rows)[:, None] + starts[None] // run).ravel()

    @jax.jit
    def gather(images: jax.Array) -> jax.Array:
        runs = images.reshape(-1, run * channels)
        return runs.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    # Alone, this copies whole runs. Fused with its neighbours, it would go number by number.
    return cast(jax.Array, set_xla_metadata(gather(images), inlineable="false"))
