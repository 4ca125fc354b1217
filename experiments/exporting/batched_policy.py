"""A policy in the form in which it is exported: raw observations in, likeliest actions out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun
from jax.flatten_util import ravel_pytree

from ...agents import ALGORITHMS, portable_forms
from ...envs import map_parts
from ..loading import Policy, Saved


class BatchedPolicy(NamedTuple):
    """A function of flat lists of [batch, ...] arrays, with the weights as its constants.

    As pytrees, its arguments are `(observation,)` and its result is `(action,)`. A policy with
    memory has a carry after each: one [batch, size] array, which is zero when an episode begins.
    """

    function: Callable[..., list[jax.Array]]
    arguments: tuple[Any, ...]
    results: tuple[Any, ...]
    """The shapes of one row of each."""

    @staticmethod
    def of(saved: Saved) -> "BatchedPolicy":
        policy = Policy(saved)
        first_carry, unflatten = ravel_pytree(policy.initial_carry)

        def act(observation: Any, *carry: jax.Array) -> tuple[Any, ...]:
            memory = unflatten(first_carry + carry[0]) if carry else None
            action, memory = policy(observation, memory)
            return (action, ravel_pytree(memory)[0] - first_carry) if carry else (action,)

        arguments = (map_parts(lambda s: _row(s.shape, s.dtype), policy.observation_space),)
        if first_carry.size and _acts_on_its_carry(saved):
            arguments += (_row(first_carry.shape, jnp.float32),)
        # Traced for one row, and only then batched. So a network never sees a batch of unknown
        # size, and a converter sees only JAX's own primitives.
        with portable_forms():
            traced, results = jax.make_jaxpr(act, return_shape=True)(*arguments)
        return BatchedPolicy(jax.vmap(jaxpr_as_fun(traced)), arguments, results)

    @property
    def inputs(self) -> dict[str, jax.ShapeDtypeStruct]:
        """By name, in the function's order."""
        return _named(("observation", "carry"), self.arguments)

    @property
    def outputs(self) -> dict[str, jax.ShapeDtypeStruct]:
        return _named(("action", "next_carry"), self.results)


def _acts_on_its_carry(saved: Saved) -> bool:
    """A built-in agent without memory may still have a carry, but only for exploring."""
    return saved.config.network.memory != "none" or saved.config.agent_name not in ALGORITHMS


def _row(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype)


def _named(names: tuple[str, ...], trees: tuple[Any, ...]) -> dict[str, jax.ShapeDtypeStruct]:
    return {
        ".".join([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]): leaf
        for name, tree in zip(names, trees, strict=False)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
