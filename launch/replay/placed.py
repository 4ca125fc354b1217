"""Replay buffers on their devices: making them, taking them out in parts, and putting them back.

Each process handles only its own shards, so no transition crosses the network. A part is a range
of environments, and so fits any number of shards.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...envs import InputError
from ..layout import Layout
from .buffer import BufferState

_PART_BYTES = 2**28  # Saving or restoring a buffer needs about this much memory beside its own.
_RINGS = ("frames", "steps.")
_WHOLE_RING = "steps.valid"  # It is never cut short, so that it shows the size of the ring.


class BufferPart(NamedTuple):
    envs: range
    arrays: dict[str, np.ndarray]
    """The leaves of a `BufferState` by their paths. Rings end at their last written slot."""


ReadParts = Callable[[range], Iterable[BufferPart]]
"""Gives the parts that have any of these environments."""


class PlacedBuffers:
    """Makes and reads the `BufferState` of a layout's runs."""

    def __init__(self, shapes: BufferState, layout: Layout, first_env: int = 0) -> None:
        """`shapes` are those of one run's environments on this layout, from `first_env` on."""
        self._layout, self._first_env = layout, first_env
        self.like: BufferState = layout.like(shapes, 0)

    def start(self, saved: Sequence[ReadParts | None]) -> BufferState:
        """Make each run's buffer, from its saved parts if it has any."""
        likes, form = _by_name(self.like), jax.tree.structure(self.like)
        shards: dict[str, list[jax.Array]] = {name: [] for name in likes}
        for device, runs, envs in self._shards():
            # Given only its `device`, JAX would first make an array on the default one.
            with jax.default_device(device):
                own = {
                    name: jnp.zeros(
                        like.sharding.shard_shape(like.shape), like.dtype, device=device
                    )
                    for name, like in likes.items()
                }
            for place, read in enumerate(saved[runs.start : runs.stop]):
                for part in read(envs) if read else ():
                    self._copy_in(own, part, place, envs)
            for name, shard in own.items():
                shards[name].append(shard)
        return form.unflatten(
            jax.make_array_from_single_device_arrays(like.shape, like.sharding, shards[name])
            for name, like in likes.items()
        )

    def parts(self, buffers: BufferState, run: int, wanted: range) -> Iterator[BufferPart]:
        """This process's parts of a run's buffer. Each comes to the host when it is asked for."""
        for device, runs, envs in self._shards():
            if run not in runs or envs.stop <= wanted.start or wanted.stop <= envs.start:
                continue
            place, shard = self._place(run - runs.start), _shard_on(device, buffers)
            used = int(np.asarray(shard["written"])[place].max())
            # Each length that is downloaded is a program to compile, so it is rounded up.
            slots = min(1 << used.bit_length(), shard[_WHOLE_RING].shape[-1])
            env_bytes = sum(leaf.nbytes for leaf in shard.values()) // shard["written"].size
            each = max(_PART_BYTES * shard[_WHOLE_RING].shape[-1] // (env_bytes * slots), 1)
            for first in range(0, len(envs), each):
                own = envs[first : first + each]
                arrays = jax.device_get(_take(shard, (*place, first), len(own), slots))
                yield BufferPart(
                    own, {k: a[:, :used] if _may_be_short(k) else a for k, a in arrays.items()}
                )

    def _place(self, run: int) -> tuple[int, ...]:
        """The index of a shard's nth run. A lone run's arrays have no such axis."""
        return (run,) if self._layout.population else ()

    def _shards(self) -> Iterator[tuple[Any, range, range]]:
        """Each of this process's devices, with the runs and the environments that it holds."""
        like: Any = self.like.written
        for device, index in like.sharding.addressable_devices_indices_map(like.shape).items():
            *runs, envs = (range(size)[at] for size, at in zip(like.shape, index, strict=True))
            first = self._first_env + envs.start
            yield device, runs[0] if runs else range(1), range(first, first + len(envs))

    def _copy_in(self, shard: dict[str, Any], part: BufferPart, place: int, envs: range) -> None:
        run = self._place(place)
        first, end = max(part.envs.start, envs.start), min(part.envs.stop, envs.stop)
        for name, whole in shard.items():
            _require_fit(name, part.arrays.get(name), whole.shape[len(run) :], whole.dtype)
            piece = part.arrays[name][first - part.envs.start : end - part.envs.start]
            corner = (*run, first - envs.start, *[0] * (piece.ndim - 1))
            shard[name] = _overwrite(whole, piece[None] if run else piece, corner)


_overwrite = jax.jit(jax.lax.dynamic_update_slice, donate_argnums=0)


def _by_name(buffer: BufferState) -> dict[str, Any]:
    name = functools.partial(jax.tree_util.keystr, simple=True, separator=".")
    return {name(path): leaf for path, leaf in jax.tree.leaves_with_path(buffer)}


def _may_be_short(name: str) -> bool:
    return name.startswith(_RINGS) and name != _WHOLE_RING


def _shard_on(device: Any, buffer: BufferState) -> dict[str, jax.Array]:
    return {
        name: next(shard.data for shard in leaf.addressable_shards if shard.device == device)
        for name, leaf in _by_name(buffer).items()
    }


@functools.partial(jax.jit, static_argnums=(2, 3))
def _take(shard: dict[str, Any], corner: tuple[int, ...], envs: int, slots: int) -> dict[str, Any]:
    """So many environments from the `corner`, which is (run, env), or (env,) for a lone run."""
    part = {}
    for name, leaf in shard.items():
        shape = [envs, *leaf.shape[len(corner) :]]
        if _may_be_short(name):
            shape[1] = slots
        start, sizes = (*corner, *[0] * (len(shape) - 1)), [1] * (len(corner) - 1) + shape
        part[name] = jax.lax.dynamic_slice(leaf, start, sizes).reshape(shape)
    return part


def _require_fit(name: str, saved: np.ndarray | None, shape: tuple[int, ...], dtype: Any) -> None:
    axis = 2 if _may_be_short(name) else 1
    fits = saved is not None and (saved.shape[axis:], saved.dtype) == (shape[axis:], dtype)
    if saved is None or not fits or saved.shape[1:2] > shape[1:2]:
        raise InputError(
            f"the saved replay buffer's {name} does not fit the run's config.yaml. Undo any change "
            "to the config or to the environment, or delete the checkpoint's replay folder."
        )
