"""Torsos that turn observations into features."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from ....envs import Box, Condition, InputError, Observations, Setting, Space, is_image
from ...types import PyTree
from ..convolution import convolve, max_pool, padded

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
    """A torso, built in or the user's own, and the memory that follows it."""

    torso: Annotated[
        Literal["auto", "mlp", "tiny_cnn", "small_cnn", "a3c_cnn", "nature_cnn", "resnet"],
        Setting(
            "Which convolutional layers come first, if any; auto chooses by the "
            "observation's shape."
        ),
    ] = "auto"
    hidden: Annotated[
        tuple[int, ...],
        Setting("The widths of the hidden dense layers, such as [64,64].", at_least=1),
    ] = (64, 64)
    activation: Annotated[
        Literal["tanh", "relu"],
        Setting("The activation of the dense layers. Convolutions always use ReLU."),
    ] = "tanh"
    log_std: Annotated[
        float,
        Setting(
            "The initial log standard deviation of continuous actions, with their range "
            "scaled to [-1, 1].",
            -10,
            at_most=10,
        ),
    ] = -0.5
    memory: Annotated[
        Literal["none", "lstm", "gru"],
        Setting("Add a recurrent layer of this kind after the torso."),
    ] = "none"
    memory_size: Annotated[
        int,
        Setting(
            "The width of the recurrent layer.",
            1,
            condition=Condition.needs("memory", "lstm", "gru"),
        ),
    ] = 64
    dtype: Annotated[
        Literal["float32", "bfloat16"],
        Setting("The floating-point type in which the built-in torso computes."),
    ] = "float32"
    module: Annotated[
        Any,
        Setting(
            "Use your own Flax module as the torso, named as my_file:MyNet.",
            implies=("critic_width", 1.0),
        ),
    ] = "none"
    """In a config its import path; for an agent's `make`, the module itself."""
    kwargs: Annotated[
        Mapping[str, Any],
        Setting("Arguments for network.module, such as --network.kwargs.width=32."),
    ] = field(default_factory=dict, hash=False)
    critic_width: Annotated[
        float,
        Setting(
            "Multiply the width of each layer of the critic's torso by this. The critic must have "
            "a built-in torso of its own.",
            above=0,
            at_most=16,
        ),
    ] = 1.0
    critic_only: Annotated[
        tuple[str, ...],
        Setting(
            "The keys of a dict observation that the policy must not read, with * for any letters.",
        ),
    ] = ("privileged*",)
    least_deviation: Annotated[
        float,
        Setting(
            "The normaliser takes an element of a vector to vary by at least this much.",
            1e-18,
        ),
    ] = 1e-12
    layer_norm: Annotated[
        bool, Setting("Apply LayerNorm before each activation of the built-in torso.")
    ] = False
    pixel_clip: Annotated[
        float,
        Setting(
            "The normaliser clips a pixel to this many deviations from its mean. Raise it where "
            "an object is smaller than a pixel, so that brightness can tell its position.",
            above=0,
        ),
    ] = 5.0


Network = NetworkConfig | nn.Module


def _channels_last(images: jax.Array, channels_first: bool) -> jax.Array:
    """[row, height, width, channel] images. The frames of a stack are folded into the channels."""
    if images.ndim == 3:
        return images[..., None]
    if channels_first:
        images = jnp.moveaxis(images, -3, -1)
    if images.ndim == 5:
        images = jnp.moveaxis(images, 1, -2)
    return images.reshape(*images.shape[:3], -1)


class Torso(nn.Module):
    """Convolutions of its own kind for each part of an observation, then dense layers."""

    kinds: tuple[str, ...]
    channels_first: tuple[bool, ...]
    hidden: tuple[int, ...]
    activation: str
    dtype: Any = None
    """Of its sums and activations, if less than that of its parameters and its features."""
    width: float = 1.0
    """The factor by which every layer's number of features is scaled."""
    layer_norm: bool = False

    @nn.compact
    def __call__(self, inputs: PyTree) -> jax.Array:
        leaves, layers = jax.tree.leaves(inputs), itertools.count()
        features = []
        for leaf, kind, first in zip(leaves, self.kinds, self.channels_first, strict=True):
            part = leaf.astype(self.dtype or leaf.dtype)
            part = part if kind == "mlp" else _channels_last(part, first)
            features.append(self._convolve(kind, part, layers))
        x = jnp.concatenate(features, axis=1)
        for units in map(self._scaled, self.hidden):
            dense = nn.Dense(
                units, dtype=self.dtype, kernel_init=nn.initializers.orthogonal(2**0.5)
            )
            x = self._activate(dense(x), self.activation)
        return x.astype(leaves[0].dtype)

    def convolution(self, x: jax.Array, kernel: jax.Array, bias: jax.Array, stride: int) -> Any:
        """A method of its own, so that `layer_signals` can intercept it."""
        return convolve(x, kernel.astype(x.dtype), stride) + bias.astype(x.dtype)[None, None, None]

    @nn.nowrap
    def _activate(self, x: jax.Array, activation: str = "relu") -> jax.Array:
        return getattr(nn, activation)(nn.LayerNorm(dtype=self.dtype)(x) if self.layer_norm else x)

    @nn.nowrap
    def _scaled(self, features: int) -> int:
        return max(round(self.width * features), 1)

    @nn.nowrap
    def _convolve(self, kind: str, x: jax.Array, layers: Iterator[int]) -> jax.Array:
        # Residual sums and maxima grow the activations, so those layers start smaller.
        gain = 0.7 if kind == "resnet" else 2**0.5

        def layer(x: jax.Array, features: int, size: int, stride: int) -> jax.Array:
            index, shape = next(layers), (size, size, x.shape[-1], self._scaled(features))
            kernel = self.param(f"kernel_{index}", nn.initializers.orthogonal(gain), shape)
            bias = self.param(f"bias_{index}", nn.initializers.zeros, shape[-1:])
            return self.convolution(x, kernel, bias, stride)

        def same_size(x: jax.Array, features: int) -> jax.Array:
            return layer(padded(x, [(1, 1), (1, 1)]), features, 3, 1)

        if kind == "resnet":
            for features in _RESNET_STAGES:
                x = max_pool(same_size(x, features))
                for _ in range(2):
                    inner = same_size(self._activate(x), features)
                    x += same_size(self._activate(inner), features)
            x = self._activate(x)
        else:
            for sizes in CONVOLUTIONS[kind]:
                x = self._activate(layer(x, *sizes))
        return x.reshape(len(x), -1)


def features_of(torso: nn.Module, inputs: PyTree) -> jax.Array:
    features, rows = torso(inputs), len(jax.tree.leaves(inputs)[0])
    if getattr(features, "ndim", 0) != 2 or len(features) != rows:
        raise InputError(
            f"the network {type(torso).__name__} gave {jax.tree.map(jnp.shape, features)} for "
            f"{rows} row(s). Return one [row, feature] array, on which Shoal puts the heads."
        )
    return features


def as_config(network: Network | None) -> NetworkConfig:
    """The default for None, and for a user's module a config that holds it."""
    network = network or NetworkConfig()
    return network if isinstance(network, NetworkConfig) else NetworkConfig(module=network)


def make_torso(network: NetworkConfig, space: Observations, width: float = 1.0) -> nn.Module:
    """The module that `network` describes, checked against the observations that it will get."""
    if isinstance(network.module, nn.Module):
        return network.module
    if network.module != NetworkConfig.module:
        raise InputError(f"agents import nothing. Pass the module, not {network.module!r}.")
    parts = jax.tree.leaves(space)
    # Among several parts, convolutions are for the images alone.
    has_images = any(map(is_image, parts))
    kinds = [
        "mlp" if has_images and not is_image(part) else _convolutions(network.torso, part)
        for part in parts
    ]
    dtype = jnp.bfloat16 if network.dtype == "bfloat16" else None
    channels_first = tuple(isinstance(part, Box) and part.channels_first for part in parts)
    hidden = tuple(network.hidden)
    return Torso(
        tuple(kinds), channels_first, hidden, network.activation, dtype, width, network.layer_norm
    )


def describe_network(network: NetworkConfig, space: Observations) -> str:
    """In a few words, with `auto` decided."""
    if not isinstance(module := network.module, str):
        text = type(module).__name__
    elif module != NetworkConfig.module:
        text = module
    else:
        torso: Any = make_torso(network, space)
        kinds = [kind for kind in dict.fromkeys(torso.kinds) if kind != "mlp"] or ["mlp"]
        widths = " x ".join(map(str, network.hidden)) or "no"
        text = f"{' and '.join(kinds)} with {widths} {network.activation} units"
        text += " and LayerNorm" * network.layer_norm
    memory = f", then {network.memory} of {network.memory_size}"
    return text + memory * (network.memory != "none")


def _convolutions(torso: str, space: Space) -> str:
    side = min(space.image_size) if isinstance(space, Box) and space.is_image else 0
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
    return torso
