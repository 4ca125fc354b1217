"""Pytrees as few arrays. With small arrays, a call or a transfer costs by the leaf."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Leaves = tuple[tuple[tuple[int, ...], Any], ...]
"""The shape and dtype of each."""
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Packed:
    """One array of bytes, for a program's results to come to the host in one transfer."""

    data: Any
    """[..., byte]. Leading axes, such as time, lead every leaf that is downloaded."""
    structure: Any = dataclasses.field(metadata=_STATIC)
    leaves: Leaves = dataclasses.field(metadata=_STATIC)

    @staticmethod
    def of(tree: Any) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        data = jnp.concatenate([jnp.ravel(leaf).view(np.uint8) for leaf in leaves])
        return Packed(data, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    def download(self) -> Any:
        """The pytree, of NumPy arrays."""
        data, end, arrays = np.asarray(self.data), 0, []
        for shape, dtype in self.leaves:
            start, end = end, end + math.prod(shape) * dtype.itemsize
            arrays.append(data[..., start:end].view(dtype).reshape((*data.shape[:-1], *shape)))
        return self.structure.unflatten(arrays)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Flat:
    """One vector for each dtype, for a program to be given. It need convert nothing to read it."""

    vectors: dict[str, Any]
    structure: Any = dataclasses.field(metadata=_STATIC)
    leaves: Leaves = dataclasses.field(metadata=_STATIC)

    @staticmethod
    @jax.jit
    def of(tree: Any) -> "Flat":
        (leaves, structure), parts = jax.tree.flatten(tree), {}
        for leaf in leaves:
            parts.setdefault(str(leaf.dtype), []).append(jnp.ravel(leaf))
        vectors = {name: jnp.concatenate(each) for name, each in parts.items()}
        return Flat(vectors, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @jax.jit
    def tree(self) -> Any:
        ends, arrays = dict.fromkeys(self.vectors, 0), []
        for shape, dtype in self.leaves:
            start = ends[str(dtype)]
            end = ends[str(dtype)] = start + math.prod(shape)
            arrays.append(self.vectors[str(dtype)][start:end].reshape(shape))
        return self.structure.unflatten(arrays)
