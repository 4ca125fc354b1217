"""A replay buffer as pure functions of a pytree that is split among shards by environment.

Each environment has a ring of slots. A slot holds one frame, and the step that was taken from it.
So a step's next observation is in the next slot, and a stacked observation is a slot's frame with
those before it. No observation or frame is stored twice.

A slot's step is `valid` only while all of this is true of it. The newest slot's is not, as it has
yet to be taken, and nor is one whose older frames have been overwritten. Where a reset breaks the
run of frames, the new stack's older frames get slots of their own, which are not valid either.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...agents import Agent, AgentState, Replay, Replayed
from ...envs import Box, Observations, Trajectory
from ..rollouts.records import first_carry
from .priorities import Priorities

_MAX_ROW_COUNT = 2**30


class Steps(NamedTuple):
    """The fields of a `Trajectory` that are kept for each slot."""

    action: Any
    reward: Any
    terminated: Any
    truncated: Any
    valid: Any
    behaviour: Any


class BufferState(NamedTuple):
    """Every leaf's first axis is the environment. An empty buffer is all zeros."""

    frames: Any
    """[env, slot, ...] for each part of the observation."""
    steps: Steps
    """[env, slot, ...]"""
    written: jax.Array
    """The slots written so far. It is kept below twice the ring's size, so as not to overflow."""
    rows: jax.Array
    """The rows of trajectories added so far, which is the same for all."""
    continues: jax.Array
    """Whether the next trajectory begins at the observation in the newest slot."""
    priorities: Any
    """`Priorities`, or empty if steps are drawn uniformly."""


class Sample(NamedTuple):
    """What one update learns from: all its minibatches, with a transition in each column."""

    trajectory: Trajectory
    env: jax.Array
    slot: jax.Array
    """[column]: where in this shard each came from."""
    ready: jax.Array
    """[column]: whether the buffer holds enough for learning to begin. All are the same."""

    @staticmethod
    def env_axes() -> "Sample":
        along_columns: Any = 0
        return Sample(Trajectory.env_axes(), *[along_columns] * 3)


@dataclass(frozen=True, eq=False)
class ReplayBuffer:
    """The sizes of a run's buffer. Its methods work on any one shard of a `BufferState`."""

    agent: Agent
    space: Observations
    num_envs: int
    """Over all shards."""

    @property
    def replay(self) -> Replay:
        assert self.agent.replay is not None
        return self.agent.replay

    @property
    def depth(self) -> int:
        """The frames in an observation."""
        return self.space.shape[0] if isinstance(self.space, Box) and self.space.stacked else 1

    @property
    def groups(self) -> int:
        """The number of equal groups of environments that each give an equal share of a minibatch.

        Any number of shards that divides both the environments and the minibatch divides this too.
        So no group lies across two shards, and a sample is the same wherever the groups lie.
        """
        return math.gcd(self.num_envs, self.replay.batch_size)

    def init(self, state: AgentState, num_envs: int) -> BufferState:
        """An empty buffer for so many of the environments. Only the shapes of `state` are used."""
        # A ring must be longer than all that one rollout can write or make invalid.
        least = (state.hyperparameters.rollout_length + 2) * self.depth
        slots = max(math.ceil(self.replay.capacity / self.num_envs) + self.depth, least)

        def ring(like: Any, skipped_axes: int = 1) -> jax.Array:
            return jnp.zeros((num_envs, slots, *like.shape[skipped_axes:]), like.dtype)

        def act(state: AgentState) -> Any:
            rows = jax.tree.map(lambda part: jnp.zeros((1, *part.shape), part.dtype), self.space)
            carry, keys = first_carry(self.agent, 1), jax.random.key(0)[None]
            action, behaviour, _ = self.agent.act(state, carry, rows, keys)
            return action, self.replay.keep_of_behaviour(behaviour)

        action, behaviour = jax.eval_shape(act, state)
        reward, flag = jnp.zeros(1), jnp.zeros(1, bool)
        return BufferState(
            frames=jax.tree.map(lambda part: ring(part, int(self._is_stacked)), self.space),
            steps=jax.tree.map(ring, Steps(action, reward, flag, flag, flag, behaviour)),
            written=jnp.zeros(num_envs, jnp.int32),
            rows=jnp.zeros(num_envs, jnp.int32),
            continues=jnp.zeros(num_envs, bool),
            priorities=Priorities.zeros(num_envs, slots) if self.replay.prioritized else (),
        )

    def shapes(self, state: AgentState, num_envs: int) -> BufferState:
        return jax.eval_shape(functools.partial(self.init, num_envs=num_envs), state)

    def add(self, buffer: BufferState, trajectory: Trajectory, enabled: Any = True) -> BufferState:
        """Store a trajectory over the oldest steps or, unless `enabled`, change nothing."""
        length, slots = len(trajectory.valid), buffer.steps.valid.shape[1]
        trajectory = trajectory._replace(
            behaviour=self.replay.keep_of_behaviour(trajectory.behaviour)
        )
        stacks = jax.tree.map(
            lambda leaf: leaf if self._is_stacked else leaf[:, :, None], trajectory.observation
        )
        # [time + 1, env]: how many of each observation's frames are new, and its newest one's slot.
        new_frames = self._count_new_frames(buffer, stacks, trajectory.valid)
        slot = buffer.written[None] + new_frames.cumsum(axis=0) - 1

        age = jnp.arange(self.depth)[::-1][None, None]
        is_new = enabled & (age < new_frames[..., None])
        frames = jax.tree.map(
            lambda ring, stack: _write(ring, slot[..., None] - age, stack, is_new),
            buffer.frames,
            stacks,
        )

        # The steps of the overwritten slots are lost, and so are those that needed their frames.
        old_slot = buffer.written[None] + jnp.arange((length + 2) * self.depth - 1)[:, None]
        is_lost = enabled & (old_slot < slot[-1:] + self.depth)
        steps = jax.tree.map(
            lambda ring, rows: _write(ring, slot[:-1], rows, enabled),
            buffer.steps._replace(valid=_write(buffer.steps.valid, old_slot, False, is_lost)),
            Steps(*(getattr(trajectory, name) for name in Steps._fields)),
        )
        if priorities := buffer.priorities:
            initial = jnp.where(trajectory.valid, priorities.for_new_steps()[None], 0)
            env = jnp.arange(len(buffer.written))[None]
            priorities = priorities.set(env, old_slot % slots, 0, is_lost)
            priorities = priorities.set(env, slot[:-1] % slots, initial, enabled)

        written = jnp.where(enabled, slot[-1] + 1, buffer.written)
        written = jnp.where(written < 2 * slots, written, written - slots)
        rows = jnp.minimum(buffer.rows + jnp.where(enabled, length, 0), _MAX_ROW_COUNT)
        return BufferState(frames, steps, written, rows, buffer.continues | enabled, priorities)

    def sample(self, buffer: BufferState, key: jax.Array, first_env: Any = 0) -> Sample:
        """This shard's part of an update's minibatches, given its first environment's index.

        As in a rollout, some rows are not `valid`.
        """
        replay, (num_envs, slots) = self.replay, buffer.steps.valid.shape
        width = self.num_envs // self.groups
        group = jnp.arange(num_envs // width)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first_env // width + group)
        draws = (replay.batch_size // self.groups * replay.minibatches, 2)
        if buffer.priorities:
            uniform = jax.vmap(lambda key: jax.random.uniform(key, draws))(keys)
            env, slot, total = (each.ravel() for each in buffer.priorities.draw(uniform))
            priority = buffer.priorities.at(env, slot)
            weighting = {"priority": priority[None], "total_priority": total[None]}
        else:
            numbers = jax.vmap(lambda key: jax.random.bits(key, draws, jnp.uint32))(keys) >> 1
            numbers = numbers.astype(jnp.int32)
            env = (width * group[:, None] + numbers[..., 0] % width).ravel()
            slot = numbers[..., 1].ravel() % buffer.written.clip(1, slots)[env]
            weighting = {}
        trajectory = self.transitions(buffer, env, slot)
        replayed = trajectory.replayed._replace(**weighting)
        ready = buffer.rows[0] >= min(math.ceil(replay.start / self.num_envs), _MAX_ROW_COUNT)
        return Sample(trajectory._replace(replayed=replayed), env, slot, jnp.full(len(env), ready))

    def transitions(self, buffer: BufferState, env: jax.Array, slot: jax.Array) -> Trajectory:
        """A column for each of these slots. Its one row spans the next `n_step` steps.

        It spans fewer if the episode ends first, or if the later ones have not been taken yet.
        """
        slots, ahead = buffer.steps.valid.shape[1], jnp.arange(self.replay.n_step)[None]
        window = buffer.steps._replace(action=None, behaviour=None)
        window = jax.tree.map(
            lambda ring: ring[env[:, None], (slot[:, None] + ahead) % slots], window
        )
        goes_on = window.valid & ~window.terminated & ~window.truncated
        spanned = window.valid & (ahead <= goes_on.cumprod(axis=1).sum(axis=1, keepdims=True))
        rewards, count = jnp.where(spanned, window.reward, 0), spanned.sum(axis=1)

        def observations(ring: jax.Array) -> jax.Array:
            newest = jnp.stack([slot, slot + count])[..., None]
            frames = (newest + jnp.arange(1 - self.depth, 1)[None, None]) % slots
            stacks = ring[env[None, :, None], frames]
            return stacks if self._is_stacked else stacks[:, :, 0]

        first = (buffer.steps.action, buffer.steps.behaviour)
        action, behaviour = jax.tree.map(lambda ring: ring[env, slot][None], first)
        return Trajectory(
            observation=jax.tree.map(observations, buffer.frames),
            action=action,
            reward=rewards.sum(axis=1)[None],
            terminated=(spanned & window.terminated).any(axis=1)[None],
            truncated=(spanned & window.truncated).any(axis=1)[None],
            valid=spanned[None, :, 0],
            behaviour=behaviour,
            version=jnp.zeros(len(env), jnp.int32),
            replayed=Replayed(rewards[None], count[None]),
        )

    def reprioritize(
        self, buffer: BufferState, sample: Sample, priority: jax.Array, enabled: Any = True
    ) -> BufferState:
        """Give a sample's steps the [1, column] priorities that an update found for them."""
        where = enabled & sample.ready & sample.trajectory.valid[0]
        priorities = buffer.priorities.set(sample.env, sample.slot, priority[0], where)
        return buffer._replace(priorities=priorities)

    @property
    def _is_stacked(self) -> bool:
        return isinstance(self.space, Box) and self.space.stacked

    def _count_new_frames(self, buffer: BufferState, stacks: Any, valid: jax.Array) -> jax.Array:
        first, later = jnp.where(buffer.continues, 0, self.depth), jnp.ones(valid.shape, jnp.int32)
        if self.depth > 1:  # A reset after a lost life continues a stack. A new game replaces it.
            differs = (stacks[:-1, :, 1:] != stacks[1:, :, :-1]).reshape(*valid.shape, -1).any(-1)
            later = jnp.where(~valid & differs, self.depth, later)
        return jnp.concatenate([first[None], later])


def _write(ring: jax.Array, slot: jax.Array, values: Any, where: Any) -> jax.Array:
    """Set [time, env, ...] slots of an [env, slot, ...] ring, counting round and round it.

    A write that is not wanted is aimed outside the ring, and dropped. Choosing between an old and
    a new ring would copy it.
    """
    num_envs, slots = ring.shape[:2]
    env = jnp.arange(num_envs).reshape(1, -1, *[1] * (slot.ndim - 2))
    at = ring.at[env, jnp.where(where, slot % slots, slots)]
    return at.set(jnp.asarray(values, ring.dtype), mode="drop")
