"""Convolution and pooling that are fast inside loops on every platform.

On a CPU, the Nature CNN's gradient is no quicker with Winograd's form in its first layer or in two
dimensions, with space-to-depth, with a derivative that gathers its patches again in blocks that fit
the L2 cache, or with XLA's oneDNN, Eigen and 512-bit options.
"""

import functools
import math
from collections.abc import Sequence
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from .platforms import by_platform, tracing_portably

# Maps a filter's taps to the outputs in one of Winograd's tiles. Larger tiles lose precision.
_OUTPUTS_PER_TILE = {2: 3, 3: 4}


def convolve(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve [row, height, width, in] images with a [size, size, in, out] kernel, unpadded."""
    form = by_winograd if _winograd_pays(images, kernel, stride) else by_patches
    on_cpu, elsewhere = (functools.partial(each, stride=stride) for each in (form, native))
    return by_platform(images, kernel, cpu=on_cpu, default=elsewhere)


def max_pool(images: jax.Array) -> jax.Array:
    """The maximum of 3 x 3 windows at a stride of 2, padded as "SAME" does."""
    # `reduce_window` has no tangent in float64, and ONNX cannot run it under `vmap`.
    if images.dtype == np.float64 or tracing_portably():
        return _pool_by_slices(images)
    return by_platform(images, cpu=_pool_by_slices, default=_native_pool)


def padded(images: jax.Array, sides: Sequence[tuple[int, int]], value: float = 0) -> jax.Array:
    """With so many pixels before and after, along the height and along the width."""
    if not tracing_portably():
        return jnp.pad(images, ((0, 0), *sides, (0, 0)), constant_values=value)
    for axis, (before, after) in enumerate(sides, 1):  # jax2onnx 0.17 cannot pad a free batch size.
        line = jnp.full_like(jax.lax.slice_in_dim(images, 0, 1, axis=axis), value)
        images = jnp.concatenate([line] * before + [images] + [line] * after, axis)
    return images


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
    lines, columns, _, features = kernel.shape
    tall, wide = (height - lines) // stride + 1, (width - columns) // stride + 1
    # Bands at the top and bottom are partly wasted, which thin ones or few do not repay.
    bands = lines // stride if stride > 1 and lines % stride == 0 and tall > lines // stride else 1
    run = math.gcd(columns, stride, width)
    down = stride * np.arange(tall + bands - 1)[:, None] + np.arange(lines // bands)
    across = stride * np.arange(wide)[:, None] + np.arange(0, columns, run)
    starts = down[:, None, :, None] * width + across[None, :, None, :]
    patches = _gather_runs(images, starts.ravel(), run)
    # Transposed, so that its gradient is a matmul with the long side last, which is quicker.
    kernel = kernel.reshape(bands, -1, features).swapaxes(1, 2).reshape(bands * features, -1)
    product = jnp.inner(patches.reshape(-1, kernel.shape[1]), kernel)
    product = product.reshape(rows, len(down), wide, -1)
    parts = enumerate(jnp.split(product, bands, axis=-1))
    return functools.reduce(jnp.add, (part[:, band : band + tall] for band, part in parts))


def by_winograd(images: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Winograd's minimal filtering along the height (Lavin and Gray 2016, arXiv:1509.09308).

    A band of `stride` lines of pixels counts as one element, so the kernel has 2 or 3 vertical
    taps. A tile of m outputs then takes m + taps - 1 products, where the plain form takes m * taps.
    Each product convolves a band along its width, by patches. Using Winograd's form along the width
    too costs more in additions than it saves.
    """
    rows, height, width, channels = images.shape
    taps, tall = len(kernel) // stride, (height - len(kernel)) // stride + 1
    per_tile = _OUTPUTS_PER_TILE[taps]
    tiles = math.ceil(tall / per_tile)
    input_transform, kernel_transform, output_transform = _winograd_matrices(per_tile, taps)

    lines = (tiles * per_tile + taps - 1) * stride
    images = jnp.pad(images[:, :lines], ((0, 0), (0, max(lines - height, 0)), (0, 0), (0, 0)))
    bands = images.reshape(rows, -1, stride, width, channels)
    nth_band_of_each_tile = [bands[:, n::per_tile][:, :tiles] for n in range(len(input_transform))]
    products = [
        by_patches(band.reshape(rows, -1, width, channels), weights, stride)
        for band, weights in zip(
            _combine(input_transform, nth_band_of_each_tile),
            _combine(kernel_transform, jnp.split(kernel, taps)),
            strict=True,
        )
    ]
    outputs = jnp.stack(_combine(output_transform, products), axis=2)
    return outputs.reshape(rows, tiles * per_tile, *outputs.shape[3:])[:, :tall]


def _native_pool(images: jax.Array) -> jax.Array:
    return nn.max_pool(images, (3, 3), (2, 2), "SAME")


def _pool_by_slices(images: jax.Array) -> jax.Array:
    """`reduce_window` has a slow gradient on CPUs."""
    sides = [(extent % 2, 1) for extent in images.shape[1:3]]
    x = padded(images, sides, -jnp.inf)
    for axis in (1, 2):
        shifted = [jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3)]
        x = functools.reduce(jnp.maximum, shifted)
    return x


def _winograd_pays(images: jax.Array, kernel: jax.Array, stride: int) -> bool:
    """Whether the products that are saved outweigh the sums that are added, as measured."""
    size, _, channels, features = kernel.shape
    fits = size % stride == 0 and size // stride in _OUTPUTS_PER_TILE
    precise = images.dtype.itemsize >= 4
    return fits and precise and len(images) >= 16 and channels >= 32 and features >= 64


def _winograd_matrices(outputs: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of a tile's inputs, the kernel and the outputs, by Toom and Cook's method.

    Two polynomials are multiplied by evaluating both at a few points, infinity among them, and
    interpolating the products. A filter is the transpose of that.
    """
    products = outputs + taps - 1
    points = np.array([0.0, 1.0, -1.0, 2.0, -2.0])[: products - 1]

    def evaluation(coefficients: int) -> np.ndarray:
        at_infinity = np.eye(coefficients)[-1]
        return np.vstack([np.vander(points, coefficients, increasing=True), at_infinity])

    # Rounded, so that its zeros are exact.
    interpolation = np.linalg.inv(evaluation(products)).round(15)
    return interpolation.T, evaluation(taps), evaluation(outputs).T


def _combine(matrix: np.ndarray, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """A small matrix times a list of arrays, as sums that XLA can fuse."""
    terms = (zip(row, arrays, strict=True) for row in matrix.tolist())
    return [functools.reduce(jnp.add, [c * array for c, array in row if c]) for row in terms]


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
