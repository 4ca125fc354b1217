"""What a schedule is, and the pieces that schedules share."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from ..agents import Agent, AgentState
from ..agents.parts.collectives import counted
from ..envs import RunError, Trajectory
from .devices import AXIS, along
from .episodes import Tally
from .rollout import Scores, Stop
from .stages import first_stages
from .stopwatch import Profile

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
    return jax.jit(
        jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    )


def all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


class Learn:
    """The agent's update up to one of its `stages` or, with no `count`, whole; and its report."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.stages: list[str] = []
        """Known once it has been traced."""

    def __call__(
        self, state: AgentState, trajectory: Trajectory, key: Any, count: Any, axis_name: str | None
    ) -> tuple[AgentState, Any]:
        def update() -> tuple[AgentState, Any]:
            whole = functools.partial(self._agent.update, state, trajectory, key, axis_name)
            if count is None:
                return whole()
            result, self.stages = first_stages(whole, count)
            return result

        (new, diagnostics), traffic = counted(update) if axis_name else (update(), {})
        return new, (diagnostics | traffic, all_finite(new))


def read_report(report: Any) -> dict[str, float]:
    """An update's diagnostics as Python numbers, unless anything is not finite."""
    diagnostics, finite = jax.device_get(report)
    broken = [name for name, value in diagnostics.items() if not np.isfinite(value)]
    if broken or not finite:
        causes = ([] if finite else ["parameters or statistics"]) + broken
        raise RunError(
            f"the update gave non-finite {', '.join(causes)}. "
            "Look for huge rewards or observations, or lower the learning rate"
        )
    return {name: value.item() for name, value in diagnostics.items()}


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start
