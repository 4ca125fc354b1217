"""The device mesh."""

import contextlib
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..envs import InputError
from .cores import available_cores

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


def share_gpus() -> None:
    """Have JAX take a GPU's memory as it needs it. Once JAX has started, this does nothing."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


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
