"""Making actors' rollouts into one batch on the learner's devices."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..layout import Layout
from ..mesh import map_with_axes
from .records import Rollout


def joined(by_run: Mapping[int, Sequence[Rollout]], layout: Layout, like: Rollout) -> Rollout:
    """The batch with the shapes and shardings of `like`, from each run's parts in this process.

    A population's runs that have none are given another's, for an update that is to be discarded.
    For a lone device, what is on the host stays there: a program's call moves it far more quickly.
    """
    learners, filler = layout.mesh.local_devices, next(iter(by_run.values()))
    parts = [part for run in range(layout.population or 1) for part in by_run.get(run, filler)]
    each = len(parts) // len(learners)
    runs = layout.population and layout.population // len(learners)
    shards = [
        _shard(parts[index * each : (index + 1) * each], runs, learner)
        for index, learner in enumerate(learners)
    ]
    if layout.mesh.size == 1:
        return shards[0]

    def whole(like: jax.ShapeDtypeStruct, *shards: jax.Array) -> jax.Array:
        return jax.make_array_from_single_device_arrays(like.shape, like.sharding, list(shards))

    return jax.tree.map(whole, like, *map(jax.device_put, shards, learners))


def _shard(parts: Sequence[Rollout], runs: int | None, device: Any) -> Rollout:
    """What is on the host is joined there, and the rest on the `device`."""

    def join(axis: int, *leaves: Any) -> Any:
        on_host = isinstance(leaves[0], np.ndarray)
        leaves = leaves if on_host else jax.device_put(leaves, device)
        if len(leaves) == 1 and not runs:
            return leaves[0]
        if on_host:
            return _concatenate(np, axis, runs, leaves)
        return _concatenate_on_device(jnp, axis, runs, leaves)

    rollouts = (part.without_info() for part in parts)
    return map_with_axes(join, Rollout.env_axes(), *rollouts)


def _concatenate(numpy: Any, axis: int, runs: int | None, leaves: Sequence[Any]) -> Any:
    """Along the environments' axis, and with a first axis for any `runs`."""
    if not runs:
        return numpy.concatenate(leaves, axis)
    each = len(leaves) // runs
    firsts = range(0, len(leaves), each)
    return numpy.stack([numpy.concatenate(leaves[i : i + each], axis) for i in firsts])


_concatenate_on_device = jax.jit(_concatenate, static_argnums=(0, 1, 2))
