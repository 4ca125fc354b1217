"""A stored policy as a function from an environment's observations to its actions."""

import itertools
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from ..agents import Agent, AgentState
from ..configs import RunConfig
from ..envs import (
    Actions,
    Box,
    Composite,
    Discrete,
    InputError,
    Observations,
    Space,
    as_env_action,
    from_zero,
    map_parts,
    origins_by_part,
)
from .runs.stored_spaces import Spaces


class Policy:
    """A trained policy behind its frozen normaliser: a function for `jit` and `vmap`."""

    def __init__(
        self,
        config: RunConfig,
        spaces: Spaces,
        agent: Agent,
        state: AgentState,
        step: int,
        greedy: bool,
    ) -> None:
        self.config, self.spaces, self.agent = config, spaces, agent
        self.step, self.greedy = step, greedy
        self._whole_space, self.action_space = spaces
        self.observation_space: Observations = self.agent.policy_observations or self._whole_space
        """Without the keys that only the critic reads."""
        self.origins = origins_by_part(self._whole_space, self.config.env.origins)
        """For each part of an observation, what `env.origins` subtracts from it, or None."""
        self.state: AgentState = jax.device_put(state)
        """Has the `params`, and the normaliser's `statistics`."""
        self.initial_carry = jax.tree.map(jnp.asarray, self.agent.initial_carry)
        """The memory at the start of an episode; empty if the network has none."""
        self._unused_keys = jax.random.key(0)[None]  # Made here, so that no export holds it.
        self._calls, self._compiled = itertools.count(), jax.jit(self._act)

    def __call__(self, observation: Any, carry: Any = None, key: Any = None) -> tuple[Any, Any]:
        """From one observation, as the environment gives it, to (an action for it, the next carry).

        Leave `carry` out at the start of each episode. With a `key` the action is sampled. Without
        one it is the likeliest if the policy is `greedy`, and is otherwise sampled with a new key.
        """
        try:
            rows = self.rows(
                map_parts(_from_origin, self.observation_space, self.origins, observation)
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            shapes = map_parts(lambda part: part.shape, self.observation_space)
            raise InputError(
                f"the policy takes one observation, of the shape {shapes}. "
                "For a batch, use jax.vmap(policy)."
            ) from error
        if key is None and not self.greedy:
            if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(observation)):
                raise InputError(
                    "this policy was scored with sampled actions, which under jit and vmap need a "
                    "key. Pass one, or for its likeliest actions use load(run, greedy=True)."
                )
            key = np.array(divmod(next(self._calls), 2**32), np.uint32)
        carry = self.initial_carry if carry is None else carry
        return self._compiled(self.state.for_acting(), rows, carry, key)

    def rows(self, observation: Any) -> Any:
        """A batch of one for the agent's `act`, with zeros for what the policy does not read."""
        return _filled(self._whole_space, map_parts(_as_row, self.observation_space, observation))

    def _act(self, state: AgentState, rows: Any, carry: Any, key: Any) -> tuple[Any, Any]:
        keys = self._unused_keys if key is None else key[None]
        carry = jax.tree.map(lambda leaf: leaf[None], carry)
        action, _, carry = self.agent.act(state, carry, rows, keys, key is None)
        action, carry = jax.tree.map(lambda leaf: leaf[0], (action, carry))
        return within_space(self.action_space, action), carry


def within_space(space: Actions, action: jax.Array) -> Any:
    """One action of an agent's, such that the environment's own space contains it."""
    form = space.form if isinstance(space, Composite) else space
    return map_parts(_in_own_type, form, as_env_action(space, action))


def _in_own_type(space: Space, action: jax.Array) -> jax.Array:
    if isinstance(space, Discrete):
        return action
    if isinstance(space, Box) and not space.whole:
        low, high = (np.broadcast_to(np.float32(b), space.shape) for b in (space.low, space.high))
        action = action.clip(_inside(low, high), _inside(high, low))
    # JAX's types may have only 32 bits, which a space of 64 contains.
    dtype = np.dtype(space.env_dtype or action.dtype)
    return action.astype(dtype if dtype.itemsize < 8 else f"{dtype.kind}4")


def _inside(bound: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A bound such as 0.1 may have been rounded outwards to float32, so it is moved one step in."""
    exact = [Decimal(str(each)) == Decimal(float(each)) for each in bound.ravel()]
    return np.where(np.reshape(exact, bound.shape), bound, np.nextafter(bound, other))


def _from_origin(space: Space, origin: np.ndarray | None, part: Any) -> Any:
    if origin is None:
        return part
    return (part if isinstance(part, jax.Array) else np.asarray(part, np.float64)) - origin


def _as_row(space: Space, observation: Any) -> Any:
    numbers = isinstance(observation, np.ndarray) and observation.dtype.kind in "biuf"
    array = (np if numbers else jnp).asarray(observation, space.dtype)  # NumPy is far quicker.
    if array.shape != space.shape and (array.size, math.prod(space.shape)) != (1, 1):
        raise ValueError(f"a part has the shape {array.shape}")
    return from_zero(space, array.reshape(1, *space.shape))


def _filled(space: Observations, rows: Any) -> Any:
    if isinstance(space, dict):
        known = rows if isinstance(rows, Mapping) else {}
        return {key: _filled(part, known.get(key)) for key, part in space.items()}
    if isinstance(space, tuple):
        return tuple(map(_filled, space, rows or [None] * len(space)))
    return np.zeros((1, *space.shape), space.dtype) if rows is None else rows
