"""The compiled policy that a host loop calls at every step.

With a small network, the call costs more than its arithmetic: JAX walks every pytree that goes in,
and makes an array of every leaf that comes out. So the state is flattened once for a whole rollout,
and the action and its distribution come back as one array, which on a GPU is also one download.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ...agents import Agent, AgentState
from ..compilation import few_rows_jit
from .packing import Packed
from .records import restart_carry

Step = Callable[[np.ndarray, Any, Any, Any], tuple[Packed, Any]]
"""(key_data, carry, observation, valid) -> the action and its distribution, and the next carry.

`key_data` is one array, to save transfers: the two words of the rollout's key, the time step, and
the global index of the actor's first environment. If it and the state have a first axis of runs,
each run acts in an equal share of the environments.
"""


class StepPolicy:
    """An agent's `act`, compiled. Actors share one, so that it is traced once."""

    def __init__(self, agent: Agent, greedy: bool = False, training_envs: int = 0) -> None:
        """`training_envs` is the run's number of environments, if it is to act in those."""
        self._agent, self._greedy, self._training_envs = agent, greedy, training_envs
        self._program_for = functools.cache(self._make_program)
        self.choose = jax.jit(self._choose)
        """(state, key_data, carry, observation) -> what `act` gives, for a program to call."""

    def bind(self, state: AgentState) -> Step:
        leaves, structure = jax.tree.flatten(state)
        return functools.partial(self._program_for(structure), leaves)

    def trace(self, state: AgentState, *inputs: Any) -> Any:
        """The traced program, from the shapes of a state and of a `Step`'s inputs."""
        leaves, structure = jax.tree.flatten(state)
        return self._program_for(structure).trace(leaves, *inputs)

    def _choose(self, state: AgentState, key_data: jax.Array, carry: Any, observation: Any) -> Any:
        if key_data.ndim > 1:
            runs, rows = len(key_data), (carry, observation)
            rows = jax.tree.map(lambda leaf: leaf.reshape(runs, -1, *leaf.shape[1:]), rows)
            choices = jax.vmap(self._choose)(state, key_data, *rows)
            return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), choices)
        key, time, first = key_data[:2], key_data[2], key_data[3]
        index = first + np.arange(len(jax.tree.leaves(observation)[0]), dtype=np.uint32)
        fold_in = jax.random.fold_in
        keys = jax.vmap(lambda index: fold_in(fold_in(key, index), time))(index)
        if self._training_envs:
            state = self._agent.for_envs(state, index, self._training_envs)
        return self._agent.act(state, carry, observation, keys, self._greedy)

    def _make_program(self, structure: Any) -> Any:
        def step(
            leaves: list[jax.Array], key_data: jax.Array, carry: Any, observation: Any, valid: Any
        ) -> tuple[Packed, Any]:
            state, carry = structure.unflatten(leaves), restart_carry(self._agent, carry, valid)
            action, behaviour, carry = self._choose(state, key_data, carry, observation)
            return Packed.of((action, behaviour)), carry

        return few_rows_jit(step)
