"""What a schedule is, and the pieces that schedules share."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, PartitionSpec

from ...agents import Agent, AgentState
from ...agents.agent import Diagnostics
from ...agents.parts.collectives import counted
from ...envs import RunError, Trajectory
from ..compilation import usual_jit
from ..mesh import AXIS, along
from ..profiling.stopwatch import Profile
from ..rollouts.episodes import Tally
from ..rollouts.records import Scores, Stop
from ..stages import first_stages

REPLICATED = PartitionSpec()
TRAJECTORY = Trajectory(*map(along, Trajectory.env_axes()))


class Iteration(NamedTuple):
    """One rollout and the update on it, or a stretch of asynchronous ones."""

    state: AgentState
    actors: Any
    scores: Scores | Tally
    diagnostics: dict[str, float]
    seconds: dict[str, float]
    profile: Profile
    """Where the iteration's wall time went."""


class Schedule(Protocol):
    """Runs an agent in an environment. `actors` is the environments' state, where it has one."""

    asynchronous: bool
    """Whether training goes on between calls to `iterate`."""

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        """Start an environment for each seed, compile, and return `actors`."""
        ...

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        """Raises `RunError` at a non-finite number, and may raise `Stopped` once `stop()`."""
        ...

    def settle(self, stop: Stop) -> None:
        """Wait until no environment is being stepped."""
        ...

    def close(self) -> None: ...


@runtime_checkable
class Resizable(Protocol):
    """A schedule whose rollouts can change in length."""

    def resize(self, length: int) -> bool:
        """Set the length of the next rollouts. Returns whether a program had to be compiled."""
        ...


def capacity(length: int, first: int) -> int:
    """The rows that hold a rollout: `first`, doubled until it fits. The spare ones are not valid.

    A program is compiled for each capacity, and so not for each length.
    """
    return first << ((length - 1) // first).bit_length()


def sharded(function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any) -> Any:
    """Compile `function(*arguments, axis_name)` to run on every device of the mesh."""
    local = functools.partial(function, axis_name=AXIS if mesh.size > 1 else None)
    # Unchecked, because users' environments do not say which of their values vary by shard.
    return usual_jit(
        jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    )


def all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def diverged(*names: str) -> RunError:
    return RunError(
        f"the update gave non-finite {', '.join(names)}. "
        "Look for huge rewards or observations, or lower the learning rate"
    )


@struct.dataclass
class Report:
    """An update's diagnostics in one array, as each costs a transfer."""

    numbers: jax.Array
    """Ends with whether the new state is finite."""
    types: tuple[tuple[str, type], ...] = struct.field(pytree_node=False)

    @staticmethod
    def of(diagnostics: Diagnostics, state: AgentState) -> "Report":
        values = {name: jnp.reshape(diagnostics[name], ()) for name in sorted(diagnostics)}
        types = tuple((name, type(value.dtype.type(0).item())) for name, value in values.items())
        return Report(jnp.array([*values.values(), all_finite(state)], float), types)

    def unchecked(self) -> dict[str, float]:
        numbers = zip(self.types, np.asarray(self.numbers)[:-1].tolist(), strict=True)
        return {name: kind(number) for (name, kind), number in numbers}

    def read(self) -> dict[str, float]:
        """The diagnostics as Python numbers, unless anything is not finite."""
        diagnostics = self.unchecked()
        broken = [] if np.asarray(self.numbers)[-1] else ["parameters or statistics"]
        if broken := broken + [
            name for name in diagnostics if not math.isfinite(diagnostics[name])
        ]:
            raise diverged(*broken)
        return diagnostics


class Learn:
    """The agent's update up to one of its `stages` or, with no `count`, whole; and its report."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.stages: list[str] = []
        """Known once it has been traced."""

    def __call__(
        self, state: AgentState, trajectory: Trajectory, key: Any, count: Any, axis_name: str | None
    ) -> tuple[AgentState, Report]:
        def update() -> tuple[AgentState, Any]:
            whole = functools.partial(self._agent.update, state, trajectory, key, axis_name)
            if count is None:
                return whole()
            result, self.stages = first_stages(whole, count)
            return result

        (new, diagnostics), traffic = counted(update) if axis_name else (update(), {})
        return new, Report.of(diagnostics | traffic, new)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start
