"""Many runs in one program: the fused step under `vmap`, with the runs sharded over devices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from ..agents import AgentState
from ..envs import RunError
from ..envs.random_keys import as_numbers, is_key
from .compilation import light_jit
from .machine.memory import require_program_fits, share_of_memory
from .mesh import along
from .schedules.device import FusedStep, Position, Stepped
from .schedules.interface import Iteration, sharded

_MEMORY = 0.5  # The share that the program may take. The host keeps each run's snapshots too.


class Lane(NamedTuple):
    """One run's arguments to the step, on the host."""

    state: AgentState
    actors: Position
    key: np.ndarray


class Cohort:
    """Steps runs that differ only in their states, whose floats include the hyperparameters.

    It keeps nothing between steps, so any run can take any lane at any time.
    """

    def __init__(self, step: FusedStep, mesh: Mesh, state: AgentState, seeds: np.ndarray) -> None:
        """`state` and `seeds` are any one run's."""
        self._step, self._mesh = step, mesh
        self._typed = jax.eval_shape(step.first_position, state, seeds)
        self._first = light_jit(lambda *given: _raw(step.first_position(*given)))
        self._like = Lane(state, jax.eval_shape(_raw, self._typed), np.zeros(2, np.uint32))
        self.width = 0
        """The most runs in a step."""

    def first_actors(self, state: AgentState, seeds: np.ndarray) -> Position:
        return jax.device_get(self._first(state, seeds))

    def compile(self, runs: int, most: int) -> None:
        """For `runs` in waves of one width: the widest that memory and `most` allow."""
        if runs <= self.width:  # Idle lanes cost less than compiling again.
            return
        shards = self._mesh.size
        each = math.ceil(runs / shards)
        while True:
            each = math.ceil(each / math.ceil(each / max(most // shards, 1)))
            if each * shards == self.width:
                return
            self._program, self.width = self._compiled(each * shards), each * shards
            if (share := share_of_memory(self._program, self._mesh)) <= _MEMORY or each == 1:
                return require_program_fits(self._program, self._mesh)
            each, most = math.ceil(runs / shards), int(self.width * _MEMORY / share)

    def iterate(self, lanes: Sequence[Lane]) -> list[Iteration | RunError]:
        """One update of each run. A lane's non-finite number reaches no other."""
        padded = [*lanes, *[lanes[0]] * (self.width - len(lanes))]
        stacked = self._program(jax.tree.map(lambda *rows: np.array(rows), *padded))
        leaves, form = jax.tree.flatten(jax.device_get(stacked))
        # Copies, as a view would keep every lane's memory for as long as one is a run's best.
        results = (form.unflatten([leaf[i].copy() for leaf in leaves]) for i in range(len(lanes)))
        return [self._iteration(stepped) for stepped in results]

    def _iteration(self, stepped: Stepped) -> Iteration | RunError:
        try:
            diagnostics = self._step.diagnostics(stepped)
        except RunError as error:
            return error
        return Iteration(stepped.state, stepped.position, stepped.scores, diagnostics, {}, {})

    def _compiled(self, width: int) -> Any:
        def one(lane: Lane) -> Stepped:
            position = jax.tree.map(_as_typed, self._typed, lane.actors)
            return _raw(self._step(lane.state, position, lane.key))

        def each(lanes: Lane, axis_name: str | None) -> Stepped:
            return jax.vmap(one)(lanes)  # Runs share nothing, so there is no axis to reduce over.

        def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((width, *leaf.shape), leaf.dtype, sharding=sharding)

        sharding = NamedSharding(self._mesh, along(0))
        program = sharded(each, self._mesh, (along(0),), along(0))
        return program.lower(jax.tree.map(stacked, self._like)).compile()


def _raw(tree: Any) -> Any:
    """With any keys in an environment's state as plain numbers, which NumPy can stack."""
    return jax.tree.map(as_numbers, tree)


def _as_typed(like: Any, leaf: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(leaf) if is_key(like) else leaf
