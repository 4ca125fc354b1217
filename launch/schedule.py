"""What a schedule is, and the pieces that schedules share."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from ..agents import Agent, AgentState
from ..agents.parts.collectives import counted
from ..envs import RunError, Trajectory
from .devices import AXIS, along
from .episodes import Tally
from .memory import require_program_fits
from .rollout import Scores, Stop

REPLICATED = PartitionSpec()
TRAJECTORY = Trajectory(*map(along, Trajectory.env_axes()))


class Iteration(NamedTuple):
    """One rollout and the update on it, or a stretch of asynchronous ones."""

    state: AgentState
    actors: Any
    scores: Scores | Tally
    diagnostics: dict[str, float]
    seconds: dict[str, float]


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


def sharded(function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any) -> Any:
    """Compile `function(*arguments, axis_name)` to run on every device of the mesh."""
    local = functools.partial(function, axis_name=AXIS if mesh.size > 1 else None)
    # Unchecked, because users' environments do not say which of their values vary by shard.
    return jax.jit(
        jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    )


def all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def learn(
    agent: Agent, state: AgentState, trajectory: Trajectory, key: Any, axis_name: str | None
) -> tuple[AgentState, Any]:
    """The agent's update, and a report on it for `read_report`."""
    update = functools.partial(agent.update, state, trajectory, key, axis_name)
    (state, diagnostics), traffic = counted(update) if axis_name else (update(), {})
    return state, (diagnostics | traffic, all_finite(state))


def compile_update(agent: Agent, mesh: Mesh, state: AgentState, trajectory: Trajectory) -> Any:
    """`learn` as a program of (state, trajectory, key), for arguments of these shapes."""
    inputs = (REPLICATED, TRAJECTORY, REPLICATED)
    program = sharded(functools.partial(learn, agent), mesh, inputs, REPLICATED)
    program = program.lower(state, trajectory, np.zeros(2, np.uint32)).compile()
    require_program_fits(program, mesh)
    return program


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
