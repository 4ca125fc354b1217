"""The device mesh."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..agents.parts import DirectAxis
from ..envs import InputError, is_key
from .machine.cores import available_cores

AXIS = "shards"


def configure_cpu(count: int) -> None:
    """Have JAX split the CPU into `count` devices, each computing on the thread that calls it.

    Once JAX has started, this does nothing.
    """
    # Actors wait for every action, so handing its computation to another thread only costs.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if count > max(1, jax.config.values["jax_num_cpu_devices"]):
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)
            if count > available_cores():
                # A device waiting at an all-reduce holds a thread of XLA's pool. Leave spares.
                os.environ.setdefault("PJRT_NPROC", str(2 * count))


def make_mesh(count: int, processes: int = 1) -> Mesh:
    """A mesh of the first `count` devices of each process, on one axis."""
    configure_cpu(count)
    ranks = range(processes) if processes > 1 else [jax.process_index()]
    by_rank = [jax.local_devices(rank) for rank in ranks]
    devices = min(by_rank, key=len)
    if count > len(devices):
        fix = (
            f"JAX had already started: call jax.config.update('jax_num_cpu_devices', {count}) "
            "before anything else uses it."
            if devices[0].platform == "cpu"
            else f"Use --devices={len(devices)}, or JAX_PLATFORMS=cpu to run on the CPU."
        )
        raise InputError(
            f"devices={count}, but JAX has {len(devices)} {devices[0].platform} device(s). {fix}"
        )
    return Mesh(np.concatenate([devices[:count] for devices in by_rank]), (AXIS,))


def cpu_devices(why: str) -> list[Any]:
    """This process's CPU devices. `why` they are needed begins the error, if there are none."""
    try:
        return jax.local_devices(backend="cpu")
    except RuntimeError as error:
        raise InputError(
            f"{why}, but JAX has no CPU back end. Add cpu to JAX_PLATFORMS."
        ) from error


def axis_for_sums(mesh: Mesh) -> str:
    """The mesh's axis, as the `axis_name` that gives the quickest all-reduce on its devices."""
    between_cpu_processes = mesh.is_multi_process and mesh.devices.flat[0].platform == "cpu"
    return DirectAxis(AXIS) if between_cpu_processes else AXIS


def along(axis: int) -> PartitionSpec:
    """Split an array among the devices along `axis`."""
    return PartitionSpec(*[None] * axis, AXIS)


def partition_specs(axes: Any, axis_name: str = AXIS) -> Any:
    """For a tree of axes to split along, or of None where every device has a copy."""

    def spec(axis: int | None) -> PartitionSpec:
        return PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, axis_name)

    return jax.tree.map(spec, axes, is_leaf=lambda axis: axis is None)


def map_with_axes(function: Callable[..., Any], axes: Any, *trees: Any) -> Any:
    """Call `function(axis, *leaves)` on matching leaves. `axes` has an axis for each subtree."""

    def on_subtrees(axis: int, *subtrees: Any) -> Any:
        return jax.tree.map(functools.partial(function, axis), *subtrees)

    return jax.tree.map(on_subtrees, axes, *trees)


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Give every device a copy."""
    return place(tree, NamedSharding(mesh, PartitionSpec()))


def place(tree: Any, sharding: NamedSharding) -> Any:
    """Lay out values that every process has, which `device_put` would compare over the network."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)

    def put(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return leaf
        leaf = leaf if is_key(leaf) else np.asarray(leaf)
        shards = sharding.addressable_devices_indices_map(leaf.shape).items()
        parts = [jax.device_put(leaf[index], device) for device, index in shards]
        return jax.make_array_from_single_device_arrays(leaf.shape, sharding, parts)

    return jax.tree.map(put, tree)


def own_range(mesh: Mesh, num_envs: int) -> slice:
    """The environments that this process steps."""
    each, first = num_envs // mesh.size, list(mesh.devices).index(mesh.local_devices[0])
    return slice(first * each, (first + len(mesh.local_devices)) * each)
