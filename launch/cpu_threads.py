"""CPU devices that compute on threads of their own.

JAX's CPU devices share one pool of threads, to which XLA hands a program's steps whenever several
are ready. With small arrays, waking another core costs more than the step. Only a further client
has a pool of another size or on other cores, and JAX has no public way to make one.
"""

import functools
import os
import threading
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxlib import xla_client

from ..agents import AgentState
from ..envs import DeviceEnv, Env
from .machine.cores import cpus_by_core
from .machine.memory import tree_bytes
from .mesh import AXIS
from .rollouts.actor_placement import is_small_network

_POOL_SIZE = "PJRT_NPROC"  # The variable from which a new client takes it.
# Parameters times rows. PPO's update breaks even at about this, and loses a third at a tenth of it.
_SMALL_GRADIENT = 8_000_000
_SMALL_ENVS_BYTES = 2**16
_lock = threading.Lock()


def device_on_these_cores(threads: int = 0) -> Any:
    """A device whose threads keep to the calling thread's CPUs. By default it has one for each."""
    cpus = tuple(cpus_by_core())
    return _device(threads or len(cpus), cpus)


def with_one_thread_if_quicker(
    mesh: Mesh, env: Env, num_envs: int, state: AgentState, minibatch: int
) -> Mesh:
    """The mesh for a run whose state has these shapes, and whose gradients are of so many rows."""
    if mesh.size > 1 or mesh.devices[0].platform != "cpu":
        return mesh
    if not is_small_network(env, state, _SMALL_GRADIENT, minibatch):
        return mesh
    simulated = jax.eval_shape(env.reset, jax.random.key(0)) if isinstance(env, DeviceEnv) else ()
    if num_envs * tree_bytes(simulated) > _SMALL_ENVS_BYTES:
        return mesh
    return Mesh(np.array([device_on_these_cores(1)]), (AXIS,))


@functools.cache
def _device(threads: int, cpus: tuple[int, ...]) -> Any:
    """Its threads inherit the caller's `cpus`."""
    with _lock:
        before, os.environ[_POOL_SIZE] = os.environ.get(_POOL_SIZE), str(threads)
        try:
            return xla_client.make_cpu_client(asynchronous=False, num_devices=1).devices()[0]
        finally:
            del os.environ[_POOL_SIZE]
            os.environ.update({_POOL_SIZE: before} if before else {})
