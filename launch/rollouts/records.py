"""What is recorded of a rollout, wherever its environments run."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...agents import Agent
from ...envs import TimeStep, Trajectory


class Scores(NamedTuple):
    """What is reported of a rollout, as [time, env] arrays; see `TimeStep`."""

    score: Any
    finished: Any
    valid: Any
    info: Any = {}  # noqa: RUF012


class Rollout(NamedTuple):
    """What the agent learns from, and what is reported."""

    trajectory: Trajectory
    scores: Scores

    @staticmethod
    def env_axes() -> "Rollout":
        return Rollout(Trajectory.env_axes(), Scores(1, 1, 1, 1))

    @staticmethod
    def of(
        observation: Any, action: Any, behaviour: Any, steps: TimeStep, version: Any, carry: Any
    ) -> "Rollout":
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
        score = steps.score.astype(steps.reward.dtype)
        return Rollout(trajectory, Scores(score, steps.finished, steps.valid, dict(steps.info)))

    def without_info(self) -> "Rollout":
        return self._replace(scores=self.scores._replace(info={}))


def first_carry(agent: Agent, num_envs: int) -> Any:
    """The agent's initial carry, for each environment."""
    return jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, (num_envs, *jnp.shape(leaf))), agent.initial_carry
    )


def restart_carry(agent: Agent, carry: Any, valid: Any) -> Any:
    """Clear the memory of the environments whose last step was a reset."""
    keep = jax.vmap(jnp.where, (0, 0, None))
    return jax.tree.map(lambda leaf, first: keep(valid, leaf, first), carry, agent.initial_carry)
