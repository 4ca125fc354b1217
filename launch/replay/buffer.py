"""A replay buffer that keeps each observation, and each frame of a stack, once."""

import math
from typing import Any

import jax
import numpy as np

from ...envs import Box, Observations, Trajectory, observation_bytes

_BYTES_PER_STEP = 48  # An action, its distribution, a reward and flags, roughly.


class ReplayBuffer:
    """A ring for each environment, whose slots hold a frame and the step that was taken from it.

    A stacked observation is its slot's frame and those before it. Where a reset breaks that run,
    the new stack's older frames get slots of their own, from which no step is valid.
    """

    def __init__(self, space: Observations, capacity: int, shapes: Trajectory) -> None:
        """`shapes` are those of the trajectories that will be added."""
        self._depth = _depth(space)
        self._columns = np.arange(shapes.valid.shape[1])
        self._slots = math.ceil(capacity / len(self._columns)) + self._depth
        rings = (self._slots, len(self._columns))
        parts, self._form = jax.tree.flatten(space)
        self._frames = [
            np.zeros((*rings, *part.shape[self._depth > 1 :]), part.dtype) for part in parts
        ]
        self._steps = jax.tree.map(
            lambda leaf: np.zeros((*rings, *leaf.shape[2:]), leaf.dtype), _steps_of(shapes)
        )
        self._newest = np.full(len(self._columns), -1)
        self.steps_added = 0

    def add(self, trajectory: Trajectory) -> None:
        """Add NumPy arrays that begin where the last trajectory ended."""
        parts = jax.tree.leaves(trajectory.observation)
        stacks = parts if self._depth > 1 else [part[:, :, None] for part in parts]
        if self._newest[0] < 0:
            self._push(self._columns, [part[0] for part in stacks])
        rings, steps = (jax.tree.leaves(tree) for tree in (self._steps, _steps_of(trajectory)))
        for time, valid in enumerate(trajectory.valid):
            for ring, rows in zip(rings, steps, strict=True):
                ring[self._newest % self._slots, self._columns] = rows[time]
            before, after = stacks[0][time : time + 2]  # Only a space of one part is stacked.
            broken = [i for i in np.flatnonzero(~valid) if (before[i, 1:] != after[i, :-1]).any()]
            if broken:
                self._push(np.array(broken), [after[broken, :-1]])
            self._push(self._columns, [part[time + 1, :, -1:] for part in stacks])
        self.steps_added += int(trajectory.valid.sum())

    def sample(self, rng: np.random.Generator, count: int) -> Trajectory:
        """Uniformly chosen steps, one to a column. As in a rollout, some are not `valid`."""
        column = rng.integers(len(self._columns), size=count)
        newest = self._newest[column]
        slot = rng.integers(np.maximum(newest - self._slots + 1, 0) + self._depth - 1, newest)
        return self.steps_at(slot, column)

    def steps_at(self, slot: np.ndarray, column: np.ndarray) -> Trajectory:
        window = slot[None, :, None] + np.arange(2)[:, None, None] + np.arange(1 - self._depth, 1)
        stacks = [ring[window % self._slots, column[None, :, None]] for ring in self._frames]
        steps = jax.tree.map(lambda ring: ring[slot % self._slots, column][None], self._steps)
        observation = self._form.unflatten(
            part if self._depth > 1 else part[:, :, 0] for part in stacks
        )
        return steps._replace(observation=observation, version=np.zeros(len(slot), np.int32))

    def _push(self, columns: np.ndarray, parts: list[np.ndarray]) -> None:
        """Append [column, frame, ...] frames of each part of the observation."""
        for frame in range(parts[0].shape[1]):
            self._newest[columns] += 1
            at = self._newest[columns] % self._slots, columns
            self._steps.valid[at] = False
            for ring, part in zip(self._frames, parts, strict=True):
                ring[at] = part[:, frame]


def bytes_needed(space: Observations, capacity: int, sampled: int) -> int:
    """The size of a full buffer and of one sample from it."""
    observation = observation_bytes(space)
    slot = observation // _depth(space) + _BYTES_PER_STEP
    return capacity * slot + sampled * (2 * observation + _BYTES_PER_STEP)


def _depth(space: Observations) -> int:
    return space.shape[0] if isinstance(space, Box) and space.stacked else 1


def _steps_of(trajectory: Trajectory) -> Any:
    return trajectory._replace(observation=None, version=None, first_carry=(), first_return=())
