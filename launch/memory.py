"""Refusing a batch that cannot fit, before it is allocated."""

import contextlib
import math
from pathlib import Path
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from ..envs import InputError
from ..envs.interface import Env

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# An observation is held by the rollout, by the device and by the update's flat batch.
_COPIES = 3
# Action, distribution, reward, flags, advantage and the rest, at the least.
_BYTES_PER_ROW = 64


def require_batch_fits(env: Env, num_envs: int, length: int, state: Any, mesh: Mesh) -> None:
    """Check from shapes alone, before any environment or parameter exists."""
    space = env.observation_space
    row = _COPIES * math.prod(space.shape) * space.dtype.itemsize + _BYTES_PER_ROW
    needed = row * num_envs * (length + 1)
    _require(needed, mesh, f"a batch of {num_envs:,} environments x {length:,} steps", _BATCH_FIX)
    # Each device holds the state before an update, and the one after.
    needed = 2 * mesh.size * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    _require(needed, mesh, "the network", "Lower --network.hidden.")


def require_program_fits(program: Any, mesh: Mesh) -> None:
    """Check XLA's own account of a compiled program's buffers."""
    if (use := program.memory_analysis()) is not None:
        each = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        fix = f"{_BATCH_FIX} A smaller --agent.chunk_size holds fewer activations."
        _require(each * mesh.size, mesh, "one update", fix)


_BATCH_FIX = "Lower --env.num_envs or --agent.rollout_length."


def _require(needed: int, mesh: Mesh, what: str, fix: str) -> None:
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in mesh.devices]
    available = sum(limits) if all(limits) else _host_memory()
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. {fix}"
        )


def _host_memory() -> int:
    limits = [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
