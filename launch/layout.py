"""How runs lie on a mesh: one run split by environment, or a population split by run."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ..envs import is_key
from .compilation import training_jit
from .mesh import axis_for_sums, partition_specs, place

RUNS_AXIS = "runs"


class Layout(NamedTuple):
    """A function is written for one shard of one run, and a layout makes it a program.

    Throughout, `axes` is a tree with each part's environment axis, or None if it has none.
    """

    mesh: Mesh
    population: int | None = None
    """The number of runs, if every array has a leading [run] axis. None for a lone run."""

    @property
    def axis_name(self) -> str | None:
        """The axis over which one run's environments are split."""
        return axis_for_sums(self.mesh) if self.population is None and self.mesh.size > 1 else None

    @property
    def runs_axis(self) -> str | None:
        return None if self.population is None else RUNS_AXIS

    @property
    def platform(self) -> str:
        return self.mesh.devices.flat[0].platform

    def program(
        self, function: Callable[..., Any], in_axes: Any, out_axes: Any, block: float | None = None
    ) -> Any:
        return training_jit(self.mapped(function, in_axes, out_axes, block), self.platform)

    def mapped(
        self, function: Callable[..., Any], in_axes: Any, out_axes: Any, block: float | None = None
    ) -> Any:
        """The function for every shard of every run, before it is jitted.

        With `block`, a device takes about so many of its runs at a time, and not all at once.
        """
        if self.population is not None:
            function = jax.vmap(function, axis_name=RUNS_AXIS)
            if block:
                function = _in_blocks(function, self.population // self.mesh.size, block)
        # Unchecked, because users' environments do not say which of their values vary by shard.
        specs = {"in_specs": self._specs(in_axes), "out_specs": self._specs(out_axes)}
        return jax.shard_map(function, mesh=self.mesh, check_vma=False, **specs)

    def place(self, each: Sequence[Any], axes: Any = None) -> Any:
        """Put one tree for each run on the devices. Spare places get copies of the first."""
        tree = each[0]
        if self.population is not None:
            padded = [*each, *[tree] * (self.population - len(each))]
            tree = jax.tree.map(_stack, *padded)
        return jax.tree.map(lambda at, part: place(part, at), self._shardings(axes), tree)

    def like(self, tree: Any, axes: Any = None) -> Any:
        """The shapes and shardings that `place` gives to trees with the shapes of this one."""
        runs = () if self.population is None else (self.population,)

        def abstract(sharding: NamedSharding, leaf: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((*runs, *leaf.shape), leaf.dtype, sharding=sharding)

        return jax.tree.map(
            lambda sharding, part: jax.tree.map(functools.partial(abstract, sharding), part),
            self._shardings(axes),
            tree,
        )

    def shapes_of_one(self, tree: Any) -> Any:
        """The shapes of one run's part of a tree that has been placed."""
        first = 0 if self.population is None else 1
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[first:], leaf.dtype), tree)

    def fetch(self, tree: Any, runs: Sequence[int]) -> list[Any]:
        """A tree on the host for each of these runs. This process must hold all of each array."""
        leaves, form = jax.tree.flatten(jax.tree.map(_host_copy, tree))
        if self.population is None:
            return [form.unflatten(leaves) for _ in runs]
        return [form.unflatten([leaf[run] for leaf in leaves]) for run in runs]

    def copy_runs(self, parents: Mapping[int, int], tree: Any) -> Any:
        """A population's tree in which each of these runs has its parent's values."""
        sources = np.array([parents.get(run, run) for run in range(self.population or 1)])
        return jax.tree.map(lambda leaf: place(jax.device_get(leaf)[sources], leaf.sharding), tree)

    def first_device(self) -> "Layout":
        """That of a lone run on this process's first device."""
        return Layout(Mesh(self.mesh.local_mesh.devices[:1], self.mesh.axis_names))

    def _specs(self, axes: Any) -> Any:
        return partition_specs(axes if self.population is None else 0)

    def _shardings(self, axes: Any) -> Any:
        return jax.tree.map(functools.partial(NamedSharding, self.mesh), self._specs(axes))


def _in_blocks(function: Callable[..., Any], runs: int, wanted: float) -> Callable[..., Any]:
    """Loop a vmapped function over equal blocks of runs, whose size is nearest to `wanted`."""
    divisors = (size for size in range(1, runs + 1) if runs % size == 0)
    size = min(divisors, key=lambda size: max(size / wanted, wanted / size))
    if size == runs:
        return function

    def looped(*arguments: Any) -> Any:
        blocks = jax.tree.map(lambda a: a.reshape(runs // size, size, *a.shape[1:]), arguments)
        results = jax.lax.map(lambda block: function(*block), blocks)
        return jax.tree.map(lambda a: a.reshape(runs, *a.shape[2:]), results)

    return looped


def _host_copy(leaf: Any) -> Any:
    """On a CPU, `device_get` leaves a view of the array, which then cannot be donated."""
    return jax.device_get(leaf) if is_key(leaf) else np.array(leaf)


def _stack(*leaves: Any) -> Any:
    if isinstance(leaves[0], jax.Array) and is_key(leaves[0]):
        return jnp.stack(leaves)
    return np.stack(leaves)
