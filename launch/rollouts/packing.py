"""A pytree as one array of bytes. With small arrays, each leaf costs more than its bytes do."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Packed:
    data: Any
    """[..., byte]. Leading axes, such as time, lead every leaf when it is unpacked."""
    structure: Any = dataclasses.field(metadata={"static": True})
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...] = dataclasses.field(
        metadata={"static": True}
    )
    """The shape and dtype of each."""

    @staticmethod
    def of(tree: Any) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        data = jnp.concatenate([jnp.ravel(leaf).view(np.uint8) for leaf in leaves])
        return Packed(data, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    def shapes(self) -> Any:
        return self.structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in self.leaves)

    def unpack(self) -> Any:
        """The pytree, within a compiled program."""
        return self.structure.unflatten(self._leaves_of(self.data))

    def download(self) -> Any:
        """The pytree, of NumPy arrays."""
        return self.structure.unflatten(self._leaves_of(np.asarray(self.data)))

    def _leaves_of(self, data: Any) -> Iterator[Any]:
        end = 0
        for shape, dtype in self.leaves:
            start, end = end, end + math.prod(shape) * dtype.itemsize
            yield data[..., start:end].view(dtype).reshape(*data.shape[:-1], *shape)


_pack, _unpack = jax.jit(Packed.of), jax.jit(Packed.unpack)


def moved(tree: Any, device: Any) -> Any:
    """`jax.device_put` of a tree that lies on one device, in one transfer."""
    return _unpack(jax.device_put(_pack(tree), device))
