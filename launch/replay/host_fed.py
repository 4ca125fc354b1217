"""A replay buffer that is fed by actors on the host, through programs of its own."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ...agents import AgentState
from ...agents.parts import first_env_of_shard
from ...envs import Trajectory
from ..compilation import Compilation, training_jit
from ..layout import Layout
from ..mesh import cpu_devices, map_with_axes, own_range
from ..seeds import root_key
from .buffer import BufferState, ReplayBuffer, Sample
from .placed import PlacedBuffers


class HostFedReplay:
    """The buffer lies on the learner's devices or, if it is `in_host_memory`, on the CPU.

    In the second case each process has one shard, and rollouts and samples are copied to and from
    it. The samples are the same in both.
    """

    def __init__(
        self,
        buffer: ReplayBuffer,
        in_host_memory: bool,
        learner: Layout,
        state: AgentState,
        trajectory: Trajectory,
    ) -> None:
        """`state` and `trajectory` are needed only for their shapes."""
        self._buffer, self._learner, self._layout = buffer, learner, learner
        own, self._in_host_memory = slice(0, buffer.num_envs), in_host_memory
        if in_host_memory:
            own, self._layout = own_range(learner.mesh, buffer.num_envs), _on_one_cpu(learner)
        shapes = buffer.shapes(state, own.stop - own.start)
        # The run has this many times the environments that the buffer's programs see.
        self._first_env, factor = own.start, buffer.num_envs // (own.stop - own.start)
        self.placed = PlacedBuffers(shapes, self._layout, own.start)

        layout, axes = self._layout, Sample.env_axes()
        trajectory = _resized(trajectory, Trajectory.env_axes(), lambda size: size // factor)
        inputs = layout.like(trajectory, Trajectory.env_axes()), layout.like(root_key(0))
        sampling = self._compile(
            self._add_and_sample, (Trajectory.env_axes(), None), (0, axes), inputs
        )
        self.programs, sample = {"store and sample": sampling}, sampling.outputs[1]
        self.sample_shapes: Sample = learner.like(
            _resized(sample, axes, lambda size: size * factor), axes
        )
        if buffer.replay.prioritized:
            inputs = layout.like(sample, axes), layout.like(sample.trajectory.reward, 1)
            self.programs["reprioritize"] = self._compile(buffer.reprioritize, (axes, 1), 0, inputs)

    def wait_until_compiled(self) -> None:
        for program in self.programs.values():
            program.result()

    def add_and_sample(
        self, buffer: BufferState, trajectory: Trajectory, key: np.ndarray
    ) -> tuple[BufferState, Sample]:
        """The trajectory is as the learner's program takes it, and the sample is on its devices."""
        if self._in_host_memory:
            trajectory = map_with_axes(_own_columns, Trajectory.env_axes(), trajectory)
        program = self.programs["store and sample"].result()
        buffer, self._sample = program(buffer, trajectory, key)
        if not self._in_host_memory:
            return buffer, self._sample
        shardings = jax.tree.map(lambda like: like.sharding, self.sample_shapes)
        own = jax.device_get(self._sample)
        return buffer, jax.tree.map(jax.make_array_from_process_local_data, shardings, own)

    def reprioritize(self, buffer: BufferState, priority: Any) -> BufferState:
        """Set the priorities of the last sample, if the buffer has priorities."""
        if not self._buffer.replay.prioritized:
            return buffer
        priority = _own_columns(1, priority) if self._in_host_memory else priority
        program = self.programs["reprioritize"].result()
        return program(buffer, self._sample, priority)

    def _add_and_sample(
        self, state: BufferState, trajectory: Trajectory, key: jax.Array
    ) -> tuple[BufferState, Sample]:
        state = self._buffer.add(state, trajectory)
        first = self._first_env + first_env_of_shard(len(state.written), self._layout.axis_name)
        return state, self._buffer.sample(state, key, first)

    def _compile(self, function: Any, in_axes: Any, out_axes: Any, inputs: Any) -> Compilation:
        """A function whose first argument is the buffer, which is donated and so not copied."""
        mapped = self._layout.mapped(function, (0, *in_axes), out_axes)
        program = training_jit(mapped, self._layout.platform, donate_argnums=0)
        return Compilation(program, self.placed.like, *inputs)


def _on_one_cpu(learner: Layout) -> Layout:
    cpu = cpu_devices("the replay buffer is to be kept in the host's memory")[:1]
    return Layout(Mesh(np.array(cpu), learner.mesh.axis_names))


def _resized(tree: Any, axes: Any, new_size: Any) -> Any:
    def resize(axis: int, like: Any) -> jax.ShapeDtypeStruct:
        shape = (*like.shape[:axis], new_size(like.shape[axis]), *like.shape[axis + 1 :])
        return jax.ShapeDtypeStruct(shape, like.dtype)

    return map_with_axes(resize, axes, tree)


def _own_columns(axis: int, array: jax.Array | np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[axis].start or 0)
    return np.concatenate([shard.data for shard in shards], axis)
