"""Recurrent networks, and the windows of time that they read."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ....envs import Trajectory
from ...types import Carry, Observation, PyTree
from .torsos import features_of


class Windows(NamedTuple):
    """Consecutive steps of one environment in each row. It stands where observations would."""

    observation: Observation
    """[row, step, ...]"""
    continues: jax.Array
    """[row, step]: false at the first observation of an episode, where memory is cleared."""
    carry: Carry
    """[row, ...]: the memory before the first step."""

    @staticmethod
    def whole(trajectory: Trajectory) -> "Windows":
        """A row for each environment, of all its time + 1 observations."""
        continues = jnp.insert(jnp.asarray(trajectory.valid), 0, True, axis=0)
        return Windows(swap_axes(trajectory.observation), continues.T, trajectory.first_carry)

    @staticmethod
    def of_one_step(observation: Observation, carry: Carry) -> "Windows":
        observation = jax.tree.map(lambda leaf: leaf[:, None], observation)
        return Windows(observation, jnp.ones((len(jax.tree.leaves(carry)[0]), 1), bool), carry)


class Recurrent(nn.Module):
    """A torso, and then an LSTM or a GRU. Its features are those of both, side by side."""

    torso: nn.Module
    kind: str
    size: int

    @nn.nowrap
    def initial_carry(self) -> Carry:
        return (np.zeros(self.size),) * 2 if self.kind == "lstm" else np.zeros(self.size)

    @nn.compact
    def __call__(self, windows: Windows) -> tuple[jax.Array, Carry]:
        """From [row * step, ...] inputs to [row, step, ...] features, and the carry after each."""

        def step(cell: Any, carry: Carry, inputs: tuple[jax.Array, jax.Array]) -> Any:
            carry = jax.tree.map(lambda leaf: jnp.where(inputs[1][:, None], leaf, 0), carry)
            carry, output = cell(carry, inputs[0])
            return carry, (output, carry)

        features = features_of(self.torso, windows.observation).reshape(
            *windows.continues.shape, -1
        )
        cell = (nn.OptimizedLSTMCell if self.kind == "lstm" else nn.GRUCell)(self.size, name="cell")
        unroll = nn.scan(
            step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        _, (outputs, carries) = unroll(cell, windows.carry, (features, windows.continues))
        return jnp.concatenate([features, outputs], axis=-1), carries


def swap_axes(tree: PyTree) -> PyTree:
    """[time, env, ...] leaves as [env, time, ...] ones, or the reverse."""
    return jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), tree)


def cut(tree: PyTree, count: int) -> PyTree:
    """[time, env, ...] leaves as `count` windows of each column: [window * env, step, ...]."""

    def windows(leaf: jax.Array) -> jax.Array:
        leaf = leaf.reshape(count, -1, *leaf.shape[1:]).swapaxes(1, 2)
        return leaf.reshape(-1, *leaf.shape[2:])

    return jax.tree.map(windows, tree)


def join(tree: PyTree, num_envs: int) -> PyTree:
    """What `cut` gave, as one window of each column."""

    def column(leaf: jax.Array) -> jax.Array:
        leaf = leaf.reshape(-1, num_envs, *leaf.shape[1:]).swapaxes(0, 1)
        return leaf.reshape(num_envs, -1, *leaf.shape[3:])

    return jax.tree.map(column, tree)
