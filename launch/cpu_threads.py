"""CPU devices that compute on threads of their own.

JAX's CPU devices share one pool of threads, to which XLA hands a program's steps whenever several
are ready. With small arrays, waking another core costs more than the step. With large ones, each
step's result moves between the cores' caches, which a shard on each core avoids. Once JAX has
started, only a further client has other devices or another pool, and no public call makes one.
"""

import functools
import math
import os
import threading
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxlib import xla_client

from ..agents import AgentState
from ..envs import DeviceEnv, Env, HostEnv
from .machine.cores import cpus_by_core
from .machine.memory import tree_bytes
from .mesh import AXIS
from .rollouts.actor_placement import is_small_network

_POOL_SIZE = "PJRT_NPROC"  # The variable from which a new client takes it.
# Parameters times rows. PPO's update breaks even at about this, and loses a third at a tenth of it.
_SMALL_GRADIENT = 8_000_000
_SMALL_ENVS_BYTES = 2**16
# The least of a gradient that is worth a shard. With half of either, all-reduces take all the gain.
_SHARD_ROWS, _SHARD_GRADIENT = 128, 16_000_000
_lock = threading.Lock()


def device_on_these_cores(threads: int = 0) -> Any:
    """A device whose threads keep to the calling thread's CPUs. By default it has one for each."""
    cpus = tuple(cpus_by_core())
    return _devices(1, threads or len(cpus), cpus)[0]


def update_shards(env: Env, num_envs: int, state: AgentState, minibatch: int, cores: int) -> int:
    """Among how many of so many cores to split an update whose gradients are of so many rows.

    Each has equally many environments and cores. Only envpool's tasks have been seen to gain.
    """
    if not (isinstance(env, HostEnv) and env.traceable):
        return 1

    def pays(shards: int) -> bool:
        rows = minibatch // shards
        return rows >= _SHARD_ROWS and not is_small_network(env, state, _SHARD_GRADIENT, rows)

    even = math.gcd(num_envs, cores)
    return max((n for n in range(2, even + 1) if even % n == 0 and pays(n)), default=1)


def quickest_on_a_cpu(
    mesh: Mesh, env: Env, num_envs: int, state: AgentState, minibatch: int, shards: int
) -> Mesh:
    """In place of one CPU device: `shards` of them, or one with a single thread, or that same one.

    The run's state has these shapes, and its gradients are of `minibatch` rows.
    """
    if mesh.size > 1 or mesh.devices[0].platform != "cpu":
        return mesh
    if shards > 1:
        cpus = tuple(cpus_by_core())
        return Mesh(np.array(_devices(shards, len(cpus), cpus)), (AXIS,))
    if not is_small_network(env, state, _SMALL_GRADIENT, minibatch):
        return mesh
    simulated = jax.eval_shape(env.reset, jax.random.key(0)) if isinstance(env, DeviceEnv) else ()
    if num_envs * tree_bytes(simulated) > _SMALL_ENVS_BYTES:
        return mesh
    return Mesh(np.array([device_on_these_cores(1)]), (AXIS,))


@functools.cache
def _devices(count: int, threads: int, cpus: tuple[int, ...]) -> list[Any]:
    """Their threads inherit the caller's `cpus`."""
    with _lock:
        before, os.environ[_POOL_SIZE] = os.environ.get(_POOL_SIZE), str(threads)
        try:
            return xla_client.make_cpu_client(asynchronous=False, num_devices=count).devices()
        finally:
            del os.environ[_POOL_SIZE]
            os.environ.update({_POOL_SIZE: before} if before else {})
