"""Drawing slots in proportion to their priorities, without a pass over all of them.

This is a sum tree of two levels. A draw picks a block of slots by the blocks' sums, and then a
slot within it. Two wide levels suit an accelerator better than twenty narrow ones.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_LARGEST_BLOCK = 64


class Priorities(NamedTuple):
    values: jax.Array
    """[env, block, slot in the block]; 0 where a slot holds no valid step."""
    sums: jax.Array
    """[env, block]"""
    highest: jax.Array
    """[env]: the highest value that an update has given."""

    @staticmethod
    def zeros(num_envs: int, slots: int) -> "Priorities":
        size = min(math.isqrt(slots), _LARGEST_BLOCK)
        blocks = (num_envs, math.ceil(slots / size))
        return Priorities(jnp.zeros((*blocks, size)), jnp.zeros(blocks), jnp.zeros(num_envs))

    def for_new_steps(self) -> jax.Array:
        """[env]: a step starts with the highest priority so far, so that it is soon replayed."""
        return jnp.maximum(self.highest, 1)

    def at(self, env: jax.Array, slot: jax.Array) -> jax.Array:
        return self.values[env, *jnp.divmod(slot, self.values.shape[-1])]

    def set(self, env: jax.Array, slot: jax.Array, value: Any, where: Any) -> "Priorities":
        """A slot that is named twice gets the larger value. The arguments are broadcast."""
        env = jnp.where(where, jnp.broadcast_to(env, slot.shape), len(self.values))
        value = jnp.asarray(value, self.values.dtype)
        block, place = jnp.divmod(slot, self.values.shape[-1])
        values = self.values.at[env, block, place].set(0, mode="drop")
        values = values.at[env, block, place].max(value, mode="drop")
        # Each sum is taken afresh, so that no rounding error builds up.
        sums = self.sums.at[env, block].set(values[env, block].sum(-1), mode="drop")
        return Priorities(values, sums, self.highest.at[env].max(value, mode="drop"))

    def draw(self, uniform: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """From [group, draw, 2] numbers in [0, 1) to [group, draw] environments and slots.

        The environments are cut into equal groups, and each draws from its own. The third result
        is the total priority of each draw's group.
        """
        (_, blocks, size), groups = self.values.shape, len(uniform)
        running = self.sums.reshape(groups, -1).cumsum(axis=1)
        total, in_group = running[:, -1:], running.shape[1]
        chosen = (jax.vmap(jnp.searchsorted)(running, (1 - uniform[..., 0]) * total)).clip(
            max=in_group - 1
        )
        env, block = jnp.divmod(in_group * jnp.arange(groups)[:, None] + chosen, blocks)
        running = self.values[env, block].cumsum(axis=-1)
        place = (running < (1 - uniform[..., 1:]) * running[..., -1:]).sum(axis=-1)
        return env, block * size + place, jnp.broadcast_to(total, env.shape)
