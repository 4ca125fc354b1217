"""Torsos that turn observations into features, and the heads that sit on them."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ...envs import InputError, Setting
from ...envs.spaces import Discrete, Space
from .convolution import convolve, max_pool
from .distributions import Categorical, Distribution, Gaussian
from .normalize import is_image

# (features, size, stride) of each layer. Mnih et al. have nature_cnn (2015) and a3c_cnn (2016).
CONVOLUTIONS = {
    "mlp": (),
    "tiny_cnn": ((16, 3, 1),),
    "small_cnn": ((16, 6, 3), (32, 3, 2)),
    "a3c_cnn": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
}
# The features of each stage of IMPALA's deep network (Espeholt et al. 2018, figure 3).
_RESNET_STAGES = (16, 32, 32)


@dataclass(frozen=True)
class NetworkConfig:
    """One of the built-in networks."""

    torso: Annotated[
        Literal["auto", "mlp", "tiny_cnn", "small_cnn", "a3c_cnn", "nature_cnn", "resnet"],
        Setting("The convolutions, if any; auto goes by the observation's shape."),
    ] = "auto"
    hidden: Annotated[
        tuple[int, ...], Setting("Widths of the dense layers that follow.", at_least=1)
    ] = (64, 64)
    activation: Annotated[
        Literal["tanh", "relu"], Setting("Of the dense layers; convolutions use ReLU.")
    ] = "tanh"
    log_std: Annotated[
        float,
        Setting("Continuous actions: the first log deviation, in half-ranges.", -10, at_most=10),
    ] = -0.5


Network = NetworkConfig | nn.Module


def _dense(features: int, gain: float) -> nn.Dense:
    return nn.Dense(features, kernel_init=nn.initializers.orthogonal(gain))


def _channels_first(shape: tuple[int, ...]) -> bool:
    """Whether an image is [channel, height, width], as envpool's are, going by its sizes."""
    return len(shape) == 3 and (shape[0] < min(shape[1:]) or shape[0] != shape[1] == shape[2])


def _channels_last(images: jax.Array) -> jax.Array:
    if images.ndim == 3:
        return images[..., None]
    return jnp.moveaxis(images, 1, -1) if _channels_first(images.shape[1:]) else images


class Torso(nn.Module):
    """Convolutions, then dense layers."""

    kind: str
    hidden: tuple[int, ...]
    activation: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        layers = itertools.count()
        # Residual sums and maxima grow the activations, so those layers start smaller.
        gain = 0.7 if self.kind == "resnet" else 2**0.5

        def layer(x: jax.Array, features: int, size: int, stride: int) -> jax.Array:
            index, shape = next(layers), (size, size, x.shape[-1], features)
            kernel = self.param(f"kernel_{index}", nn.initializers.orthogonal(gain), shape)
            bias = self.param(f"bias_{index}", nn.initializers.zeros, (features,))
            return convolve(x, kernel, stride) + bias[None, None, None]

        def same_size(x: jax.Array, features: int) -> jax.Array:
            return layer(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), features, 3, 1)

        x = x if self.kind == "mlp" else _channels_last(x)
        if self.kind == "resnet":
            for features in _RESNET_STAGES:
                x = max_pool(same_size(x, features))
                for _ in range(2):
                    x += same_size(nn.relu(same_size(nn.relu(x), features)), features)
            x = nn.relu(x)
        else:
            for sizes in CONVOLUTIONS[self.kind]:
                x = nn.relu(layer(x, *sizes))
        x = x.reshape(len(x), -1)
        for width in self.hidden:
            x = getattr(nn, self.activation)(_dense(width, 2**0.5)(x))
        return x


class Policy(nn.Module):
    """A categorical policy, or a Gaussian one whose deviation does not depend on the state.

    It gives its torso's features too, for a critic that shares them.
    """

    torso: nn.Module
    action_space: Space
    first_log_std: float = NetworkConfig.log_std

    @nn.compact
    def __call__(self, inputs: jax.Array) -> tuple[Distribution, jax.Array]:
        features, space = self.torso(inputs), self.action_space
        if isinstance(space, Discrete):
            return Categorical(_dense(space.n, 0.01)(features)), features
        size = math.prod(space.shape)
        mean = _dense(size, 0.01)(features)
        log_std = self.param("log_std", nn.initializers.constant(self.first_log_std), (size,))
        # The network works in [-1, 1], so that it explores alike whatever the actions' units.
        low, high = (
            np.broadcast_to(b, space.shape).reshape(1, -1) for b in (space.low, space.high)
        )
        bounded = (low > -1e6) & (high < 1e6) & (low < high)
        low, high = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        centre, radius = jnp.asarray([(high + low) / 2, (high - low) / 2], mean.dtype)
        log_std = jnp.broadcast_to(log_std[None] + jnp.log(radius), mean.shape)
        return Gaussian(centre + radius * mean, log_std), features


class Critic(nn.Module):
    """A state's value. Without a torso, its inputs are the features of another's."""

    torso: nn.Module | None

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        return _dense(1, 1.0)(inputs if self.torso is None else self.torso(inputs))[:, 0]


def make_torso(network: Network, space: Space) -> nn.Module:
    """The module that `network` describes, checked against the observations that it will get."""
    if isinstance(network, nn.Module):
        return network
    sides = space.shape[1:] if _channels_first(space.shape) else space.shape[:2]
    side = min(sides) if is_image(space) else 0
    torso = network.torso
    if torso == "auto":
        smallest = {"nature_cnn": 64, "small_cnn": 24, "tiny_cnn": 5, "mlp": 0}
        torso = next(name for name, least in smallest.items() if side >= least)
    needed = int(torso == "resnet")
    for _, size, stride in reversed(CONVOLUTIONS.get(torso, ())):
        needed = max(needed - 1, 0) * stride + size
    if side < needed:
        raise InputError(
            f"network.torso={torso} needs images of at least {needed} x {needed}, but "
            f"observations have shape {space.shape}. Use --network.torso=auto."
        )
    return Torso(torso, tuple(network.hidden), network.activation)
