"""Refusing a batch that cannot fit, before it is allocated."""

import contextlib
import ctypes
import gc
import sys
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from ...envs import Env, HostEnv, InputError, observation_bytes
from ..rollouts.host import open_batch
from .cores import memory_quota
from .gpus import free_memory, usable_gpus

# An observation is held by the rollout, by the device and by the update's flat batch.
_COPIES = 3
# Action, distribution, reward, flags, advantage and the rest, at the least.
_BYTES_PER_ROW = 64
# Python, JAX and a back end at the least; then weights, a gradient and a step.
_BYTES_PER_WORKER, _WORKING_COPIES = 200_000_000, 3
_FEW_ENVS, _SAMPLE = 128, 8
_BATCH_FIX = "Lower --env.num_envs or --agent.rollout_length."


def batch_bytes(env: Env, num_envs: int, length: int, lag: int = 0) -> int:
    """About what a batch takes, with its copies."""
    copies = _COPIES + (lag if isinstance(env, HostEnv) else 0)
    row = copies * observation_bytes(env.observation_space) + _BYTES_PER_ROW
    return row * num_envs * (length + 1)


def state_bytes(state: Any) -> int:
    """A device holds an agent's state from before an update, and the one from after it."""
    return 2 * tree_bytes(state)


def workers_bytes(workers: int, state: Any, held: int = 0) -> int:
    """Each worker has a runtime of its own, and the weights of the rollouts that it has `held`."""
    return workers * (_BYTES_PER_WORKER + (held + _WORKING_COPIES) * tree_bytes(state.params))


def require_batch_fits(
    env: Env, num_envs: int, length: int, state: Any, mesh: Mesh, lag: int = 0
) -> None:
    """Check from shapes, before the run's environments or parameters exist."""
    needed = batch_bytes(env, num_envs, length, lag)
    require_memory(
        needed,
        mesh_memory(mesh),
        f"a batch of {num_envs:,} environments x {length:,} steps",
        _BATCH_FIX + (" Each step of --actors.lag holds one more batch." if lag else ""),
    )
    if isinstance(env, HostEnv) and num_envs > _FEW_ENVS:
        needed += num_envs * _bytes_per_env(env)
        require_memory(needed, host_memory(), f"running {num_envs:,} environments", _BATCH_FIX)
    require_memory(
        mesh.size * state_bytes(state), mesh_memory(mesh), "the network", "Lower --network.hidden."
    )
    if lag:
        needed = lag * mesh.size * tree_bytes(state.params)
        require_memory(needed, mesh_memory(mesh), f"keeping {lag} policies", "Lower --actors.lag.")


def runs_whose_simulators_fit(env: HostEnv, envs_each: int, most: int) -> int:
    """In a quarter of the host's memory, as a population's program may take half. At least one."""
    if most * envs_each <= _FEW_ENVS:
        return most
    return max(min(most, host_memory() // 4 // max(envs_each * _bytes_per_env(env), 1)), 1)


def require_workers_fit(workers: int, held: int, state: Any) -> None:
    needed = workers_bytes(workers, state, held)
    fix = "Lower --workers or --hogwild.delay." if held else "Lower --workers."
    require_memory(needed, host_memory(), f"running {workers} workers", fix)


def require_program_fits(program: Any, mesh: Mesh) -> None:
    """Check XLA's own account of a compiled program's buffers."""
    fix = f"{_BATCH_FIX} A smaller --agent.chunk_size holds fewer activations."
    require_memory(_program_bytes(program, mesh), mesh_memory(mesh.local_mesh), "one update", fix)


def share_of_memory(program: Any, mesh: Mesh) -> float:
    return _program_bytes(program, mesh) / max(mesh_memory(mesh.local_mesh), 1)


def _program_bytes(program: Any, mesh: Mesh) -> int:
    if (use := program.memory_analysis()) is None:
        return 0
    each = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    each -= use.alias_size_in_bytes  # What is donated is counted as both an input and an output.
    return each * mesh.local_mesh.size


def require_memory(needed: int, available: int, what: str, fix: str) -> None:
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. {fix}"
        )


def tree_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _bytes_per_env(env: HostEnv) -> int:
    """Open a few environments, twice, as the first ones also pay for what all of them share."""
    me, resident = psutil.Process(), []
    with contextlib.ExitStack() as batches:
        for _ in range(2):
            batches.enter_context(contextlib.closing(open_batch(env, range(_SAMPLE), 1)[0]))
            gc.collect()
            return_free_memory()  # Or the next batch may reuse it, and seem to take none.
            resident.append(sum(p.memory_full_info().uss for p in (me, *me.children())))
    return max(resident[1] - resident[0], 0) // _SAMPLE


def return_free_memory() -> None:
    """Give the system what malloc holds unused. After compiling, that is most of the process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)


def mesh_memory(mesh: Mesh) -> int:
    """What this process can have on its devices now. Shards are equal, so the fullest decides."""
    devices = mesh.local_devices
    return len(devices) * min(map(_device_memory, devices)) if memory_limit(mesh) else host_memory()


def memory_limit(mesh: Mesh) -> int:
    """What JAX may take on each device, whoever else uses it. 0 if they use the host's memory."""
    return min((device.memory_stats() or {}).get("bytes_limit", 0) for device in mesh.local_devices)


def _device_memory(device: Any) -> int:
    """JAX's limit is a share of a GPU's whole memory, of which others may hold any part."""
    stats = device.memory_stats()
    if not usable_gpus():
        return stats["bytes_limit"]
    own = stats.get("pool_bytes", stats["bytes_in_use"])
    return min(stats["bytes_limit"], own + free_memory(device.local_hardware_id))


def host_memory() -> int:
    available = psutil.virtual_memory().available
    return min(available, memory_quota() or available)
