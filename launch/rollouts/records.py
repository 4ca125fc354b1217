"""What collecting experience means, wherever the environments run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...agents import Agent, AgentState
from ...envs import TimeStep, Trajectory

Stop = Callable[[], bool]
"""Whether work is to be abandoned."""


class Stopped(Exception):
    """Work was abandoned because the caller asked for a stop."""


class Scores(NamedTuple):
    """What is reported of a rollout, as [time, env] arrays; see `TimeStep`."""

    score: Any
    finished: Any
    valid: Any


def acting_part(state: AgentState) -> AgentState:
    """A state without what only the learner uses."""
    return state._replace(optimizer=None, target=())


def first_carry(agent: Agent, num_envs: int) -> Any:
    """The agent's initial carry, for each environment."""
    return jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, (num_envs, *jnp.shape(leaf))), agent.initial_carry
    )


def restart_carry(agent: Agent, carry: Any, valid: Any) -> Any:
    """Clear the memory of the environments whose last step was a reset."""
    keep = jax.vmap(jnp.where, (0, 0, None))
    return jax.tree.map(lambda leaf, first: keep(valid, leaf, first), carry, agent.initial_carry)


def assemble(
    observation: Any, action: Any, behaviour: Any, steps: TimeStep, version: Any, carry: Any
) -> tuple[Trajectory, Scores]:
    """Sort a rollout's records into what the agent learns from and what is reported."""
    trajectory = Trajectory(
        observation=observation,
        action=action,
        reward=steps.reward,
        terminated=steps.terminated,
        truncated=steps.truncated,
        valid=steps.valid,
        behaviour=behaviour,
        version=version,
        first_carry=carry,
    )
    return trajectory, Scores(steps.score, steps.finished, steps.valid)
