"""What is recorded of a rollout, wherever its environments run."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...agents import Agent, AgentState
from ...envs import Observations, TimeStep, Trajectory


class Scores(NamedTuple):
    """What is reported of a rollout, as [time, env] arrays; see `TimeStep`.

    An episode whose last score is NaN is not to count.
    """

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


def rollout_shapes(
    agent: Agent, state: AgentState, space: Observations, rows: int, num_envs: int
) -> Rollout:
    """Those of a rollout from the host, without `info`. Only the shapes of `state` are needed."""

    def blank(state: AgentState) -> Rollout:
        observation = jax.tree.map(lambda s: jnp.zeros((num_envs, *s.shape), s.dtype), space)
        carry, keys = first_carry(agent, num_envs), jnp.zeros((num_envs, 2), jnp.uint32)
        action, behaviour, _ = agent.act(state, carry, observation, keys)
        flags, numbers = jnp.zeros(num_envs, bool), jnp.zeros(num_envs, jnp.float32)
        step = TimeStep(None, numbers, flags, flags, flags, numbers, flags)
        action, behaviour, step = over_time((action, behaviour, step), rows)
        version = jnp.zeros(num_envs, jnp.int32)
        return Rollout.of(over_time(observation, rows + 1), action, behaviour, step, version, carry)

    return jax.eval_shape(blank, state.for_acting())


def over_time(tree: Any, rows: int) -> Any:
    """Zeros for so many rows of a tree, of which only the shapes are needed."""
    return jax.tree.map(lambda like: jnp.zeros((rows, *like.shape), like.dtype), tree)


def first_carry(agent: Agent, num_envs: int) -> Any:
    """The agent's initial carry, for each environment."""
    return jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, (num_envs, *jnp.shape(leaf))), agent.initial_carry
    )


def restart_carry(agent: Agent, carry: Any, valid: Any) -> Any:
    """Clear the memory of the environments whose last step was a reset."""
    keep = jax.vmap(jnp.where, (0, 0, None))
    return jax.tree.map(lambda leaf, first: keep(valid, leaf, first), carry, agent.initial_carry)
