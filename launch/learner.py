"""The update as a program of its own, for schedules whose rollouts are made on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.profiler import TraceAnnotation
from jax.sharding import Mesh

from ..agents import Agent, AgentState
from ..envs import Trajectory
from .machine.memory import require_program_fits
from .mesh import replicate
from .profiling.stopwatch import Stopwatch
from .schedules.interface import REPLICATED, TRAJECTORY, Learn, sharded, timed
from .split import Split
from .stages import ALL


class Learnt(NamedTuple):
    state: AgentState
    diagnostics: dict[str, float]
    seconds: float


class Learner:
    """Has a program for each length of trajectory."""

    def __init__(self, agent: Agent, mesh: Mesh) -> None:
        self._learn, self._mesh, self._split = Learn(agent), mesh, Split(mesh)
        self._programs: dict[int, Any] = {}
        self._all = replicate(np.int32(ALL), mesh)

    def compile(self, state: AgentState, trajectory: Trajectory) -> bool:
        """Be ready for arguments of these shapes. Returns whether that took a new program."""
        if (length := trajectory.valid.shape[0]) in self._programs:
            return False
        inputs = (REPLICATED, TRAJECTORY, REPLICATED, REPLICATED)
        program = sharded(self._learn, self._mesh, inputs, REPLICATED)
        program = program.lower(state, trajectory, np.zeros(2, np.uint32), self._all).compile()
        require_program_fits(program, self._mesh)
        self._programs[length] = program
        return True

    def update(
        self, state: AgentState, trajectory: Trajectory, key: np.ndarray, watch: Stopwatch
    ) -> Learnt:
        program, arguments = self._programs[trajectory.valid.shape[0]], (state, trajectory, key)

        def up_to(count: int) -> Any:
            count = replicate(np.int32(count), self._mesh)
            return jax.block_until_ready(program(*arguments, count))[1].unchecked()

        watch.switch(None)
        with TraceAnnotation("update"):
            (new, report), seconds = timed(program, *arguments, self._all)
        if self._split.due():
            watch.switch("profiling")
            self._split.measure(["transfer", *self._learn.stages], up_to)
        watch.switch("logging")
        watch.add(self._split.of(seconds))
        return Learnt(new, report.read(), seconds)
