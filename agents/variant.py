"""Changing a part of a built-in agent, without copying the rest."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from ..envs import InputError, Trajectory
from .agent import Agent, AgentState
from .types import Diagnostics, Observation, Params, PRNGKey, PyTree


class Steps(NamedTuple):
    """The transitions that a variant's loss is taken on. Leaves are [row, ...]."""

    observation: Observation
    """As the environment gave it; see `parts.normalize_observations`."""
    action: jax.Array
    reward: jax.Array
    """Before it is scaled."""
    next_observation: Observation

    @staticmethod
    def of(trajectory: Trajectory) -> "Steps":
        """With [time, env, ...] leaves."""
        before = jax.tree.map(lambda leaf: leaf[:-1], trajectory.observation)
        after = jax.tree.map(lambda leaf: leaf[1:], trajectory.observation)
        return Steps(before, trajectory.action, trajectory.reward, after)


class Variant(NamedTuple):
    """What an agent's `make` is to do differently. Every field may be left out.

    The functions are pure, and read float settings from `state.hyperparameters`.

    >>> import jax.numpy as jnp
    >>> from shoal.agents import ppo
    >>> from shoal.envs import Box, Discrete
    >>> clipped = Variant(rewards=lambda state, trajectory: jnp.sign(trajectory.reward))
    >>> agent = ppo.make(Box((4,)), Discrete(2), variant=clipped)
    """

    rewards: Callable[[AgentState, Trajectory], jax.Array] | None = None
    """(state, trajectory) -> the [time, env] rewards to learn from. Scores keep the task's own."""
    advantages: Callable[[AgentState, Trajectory, jax.Array], jax.Array] | None = None
    """(state, trajectory, [time, env] advantages) -> those that the policy is to follow. The
    trajectory may hold only some of the environments."""
    loss: Callable[[AgentState, jax.Array, Steps], tuple[jax.Array, Diagnostics]] | None = None
    """(state, the torso's [row, feature] outputs, steps) -> a [row] loss that is added to the
    agent's, and [row] values whose means are logged. Its gradient reaches the torso and
    `state.params`."""
    params: Callable[[PRNGKey, jax.Array], Params] | None = None
    """(key, one row of features) -> `state.params["variant"]`, which the optimiser trains."""
    own: Callable[[PRNGKey], PyTree] | None = None
    """key -> `state.own`, which only `learn` changes."""
    per_env: PyTree = ()
    """One environment's first `state.per_env`, which only `learn` changes."""
    learn: (
        Callable[[AgentState, Trajectory, PRNGKey, str | None], tuple[AgentState, Diagnostics]]
        | None
    ) = None
    """It has the signature of `Agent.update` and follows it, on the environment's own rewards."""

    def refuse(self, agent: str, *fields: str) -> None:
        """For an agent that has no place for these."""
        for name in (name for name in fields if getattr(self, name)):
            raise InputError(
                f"{agent} cannot take a variant's `{name}`. Derive from PPO, A2C or IMPALA."
            )

    def with_loss(
        self,
        state: AgentState,
        features: jax.Array,
        steps: Steps,
        losses: tuple[jax.Array, Diagnostics],
    ) -> tuple[jax.Array, Diagnostics]:
        """An agent's `losses` with this variant's added. All have the same leading axes."""
        if self.loss is None:
            return losses
        loss, diagnostics = losses
        rows = jax.tree.map(lambda a: a.reshape(-1, *a.shape[loss.ndim :]), (features, steps))
        added, figures = self.loss(state, *rows)
        if any(leaf.shape != (loss.size,) for leaf in (added, *figures.values())):
            raise InputError(
                "a variant's loss and its diagnostics must have one value for each row. "
                "Leave their mean to the agent, which knows which rows count."
            )
        added, figures = jax.tree.map(lambda leaf: leaf.reshape(loss.shape), (added, figures))
        return loss + added, _together(diagnostics, figures)

    def around(self, base: Agent) -> Agent:
        """The agent with this variant's `rewards`, `per_env` and `learn`."""
        if jax.tree.leaves(self.per_env) and not self.learn:
            raise InputError("a variant's `per_env` changes only in its `learn`. Give it one.")
        agent = base._replace(initial_per_env=self.per_env)
        if rewards := self.rewards:
            agent = _with_rewards(agent, rewards)
        if not (learn := self.learn):
            return agent

        def update(
            state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
        ) -> tuple[AgentState, Diagnostics]:
            first, second = jax.random.split(key)
            state, diagnostics = agent.update(state, trajectory, first, axis_name)
            state, figures = learn(state, trajectory, second, axis_name)
            return state, _together(diagnostics, figures)

        return agent._replace(update=update)


def _together(agents: Diagnostics, variants: Diagnostics) -> Diagnostics:
    for name in agents.keys() & variants.keys():
        raise InputError(f"the agent logs {name!r} itself. Give the variant's another name.")
    return agents | variants


def _with_rewards(base: Agent, rewards: Callable[[AgentState, Trajectory], jax.Array]) -> Agent:
    def rewarded(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
        def call(state: AgentState, trajectory: Trajectory, *others: PyTree) -> PyTree:
            reward = rewards(state.annealed(), trajectory)
            if reward.shape != trajectory.reward.shape:
                raise InputError(
                    f"a variant's rewards have the shape {reward.shape}. Give one for each step, "
                    f"as [time, env]: {trajectory.reward.shape}."
                )
            return function(state, trajectory._replace(reward=reward), *others)

        return call

    return base._replace(
        update=rewarded(base.update),
        phases=base.phases and base.phases._replace(prepare=rewarded(base.phases.prepare)),
        last_return=base.last_return and rewarded(base.last_return),
    )
