"""The device mesh, and the machine's cores."""

import contextlib
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..envs import InputError

AXIS = "shards"


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def keep_to_share(shard: int, shards: int) -> None:
    """Confine this thread, and those that it starts, to one of `shards` equal sets of cores."""
    if hasattr(os, "sched_setaffinity") and available_cores() % shards == 0:
        cores = np.split(np.array(sorted(os.sched_getaffinity(0))), shards)[shard]
        os.sched_setaffinity(0, cores.tolist())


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


def make_mesh(count: int) -> Mesh:
    """A mesh of the first `count` devices, on one axis."""
    configure_cpu(count)
    devices = jax.devices()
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
    return Mesh(np.array(devices[:count]), (AXIS,))


def along(axis: int) -> PartitionSpec:
    """Split an array among the devices along `axis`."""
    return PartitionSpec(*[None] * axis, AXIS)


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Give every device a copy."""
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def split(tree: Any, mesh: Mesh) -> Any:
    """Give every device its share of [env, ...] leaves."""
    return jax.device_put(tree, NamedSharding(mesh, along(0)))
