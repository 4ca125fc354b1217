"""A policy in the form in which it is exported: raw observations in, actions out."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import ShapeDtypeStruct
from jax.extend.core import jaxpr_as_fun
from jax.flatten_util import ravel_pytree
from jax.interpreters.partial_eval import dce_jaxpr

from ...agents import ALGORITHMS, portable_forms
from ...configs import RunConfig
from ...envs import Box, InputError, map_parts
from ..policy import Policy, within_space
from ..runs.samples import typical_observations

Randomness = Literal["key", "noise"]
"""What actions are sampled from, unless greedy: a raw JAX key, or numbers uniform in [0, 1)."""
_EXAMPLES = 64


class BatchedPolicy(NamedTuple):
    """A function of flat lists of [batch, ...] arrays, with the weights as its constants.

    It takes `observation` and gives `action`. A policy with memory has a carry after each: one
    [batch, size] array, which is zero when an episode begins. Any randomness comes last.
    """

    function: Callable[..., list[jax.Array]]
    arguments: dict[str, Any]
    results: dict[str, Any]
    """The shapes of one row of each, as pytrees."""
    origins: dict[str, np.ndarray]
    """By their names, what the function's inputs have had subtracted from them."""
    examples: list[np.ndarray]
    """A batch of inputs."""

    @staticmethod
    def of(policy: Policy, randomness: Randomness) -> "BatchedPolicy":
        fixed_key = jax.random.key_data(jax.random.key(0))
        state, space = policy.state.for_acting(), policy.observation_space
        first_carry, unflatten = ravel_pytree(policy.initial_carry)

        def choose(observation: Any, offset: Any = 0, key: jax.Array = fixed_key) -> Any:
            carry = jax.tree.map(lambda leaf: leaf[None], unflatten(first_carry + offset))
            rows = policy.rows(observation)
            chosen = policy.agent.act(state, carry, rows, key[None], policy.greedy)
            return jax.tree.map(lambda leaf: leaf[0], chosen)

        def act(*values: Any) -> tuple[Any, ...]:
            given = dict(zip(arguments, values, strict=True))
            action, distribution, memory = choose(
                given["observation"], given.get("carry", 0), given.get("key", fixed_key)
            )
            action = distribution.from_uniform(given["noise"]) if "noise" in given else action
            carry = [ravel_pytree(memory)[0] - first_carry] if "carry" in given else []
            return within_space(policy.action_space, action), *carry

        arguments = {"observation": map_parts(lambda s: ShapeDtypeStruct(s.shape, s.dtype), space)}
        if first_carry.size and _acts_on_its_carry(policy.config):
            arguments["carry"] = ShapeDtypeStruct(first_carry.shape, jnp.float32)
        if not policy.greedy and randomness == "key":
            arguments["key"] = ShapeDtypeStruct((2,), jnp.uint32)
        elif not policy.greedy:
            arguments["noise"] = _noise_for(jax.eval_shape(choose, arguments["observation"])[1])
        # Traced for one row, and only then batched. So a network never sees a batch of unknown
        # size, and a converter sees only JAX's own primitives.
        with portable_forms():
            traced, results = jax.make_jaxpr(act, return_shape=True)(*arguments.values())
        used, _ = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals), instantiate=True)
        origins = _named({"observation": map_parts(lambda _, each: each, space, policy.origins)})
        return BatchedPolicy(
            jax.vmap(jaxpr_as_fun(traced.replace(jaxpr=used))),
            arguments,
            dict(zip(("action", "next_carry"), results, strict=False)),
            origins,
            _examples(policy, arguments),
        )

    @property
    def inputs(self) -> dict[str, ShapeDtypeStruct]:
        """By name, in the function's order."""
        return _named(self.arguments)

    @property
    def file_inputs(self) -> dict[str, ShapeDtypeStruct]:
        """A file draws its own noise, and subtracts any origin itself, in float64."""
        return {
            name: ShapeDtypeStruct(row.shape, np.float64) if name in self.origins else row
            for name, row in self.inputs.items()
            if name != "noise"
        }

    @property
    def outputs(self) -> dict[str, ShapeDtypeStruct]:
        return _named(self.results)


def _acts_on_its_carry(config: RunConfig) -> bool:
    """A built-in agent without memory may still have a carry, but only for exploring."""
    return config.network.memory != "none" or config.agent_name not in ALGORITHMS


def _noise_for(distribution: Any) -> ShapeDtypeStruct:
    if not hasattr(distribution, "from_uniform"):
        raise InputError(
            "this agent's actions cannot be sampled in ONNX. Export it to a .jax file, or with "
            "--greedy."
        )
    return ShapeDtypeStruct(
        (sum(leaf.size for leaf in jax.tree.leaves(distribution)),), jnp.float32
    )


def _examples(policy: Policy, arguments: dict[str, Any]) -> list[np.ndarray]:
    def as_given(space: Any, rows: np.ndarray) -> np.ndarray:
        return rows if isinstance(space, Box) else (rows + space.start).astype(rows.dtype)

    typical = typical_observations(policy.spaces.observation_space, policy.state, _EXAMPLES)
    rng, (_, *others) = np.random.default_rng(0), arguments.values()
    uniform = [rng.random((_EXAMPLES, *row.shape)).astype(row.dtype) for row in others]
    return [*jax.tree.leaves(map_parts(as_given, policy.observation_space, typical)), *uniform]


def _named(trees: dict[str, Any]) -> dict[str, Any]:
    return {
        ".".join([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]): leaf
        for name, tree in trees.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
