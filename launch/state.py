"""A run's whole state: what trains, what is saved and what is restored."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_type_hints

import jax
import jax.numpy as jnp
import numpy as np

from ..agents import Agent, AgentState
from ..agents.parts import varying
from ..envs import InputError
from .counters import Count, EarlierTotals
from .faults import Fault
from .rollouts.episodes import RecentEpisodes
from .seeds import Stream, device_key

T = TypeVar("T")
_BY_ENV = "by environment"
ByEnv = Annotated[T, _BY_ENV]
"""The field's leaves are [env, ...], and are split among shards. Any other is on every shard."""


class RunState(NamedTuple):
    """Everything that training changes. Leaves that are marked [env] are split among shards."""

    agent: AgentState
    actors: ByEnv[Any]
    """[env]: the environments, their observations and the policy's memory. Empty on the host."""
    waiting_policies: Any
    """With a lag on the device, the policies that have yet to act, stacked oldest first."""
    running_returns: ByEnv[Any]
    """[env]: the score so far of each unfinished episode."""
    running_lengths: ByEnv[Any]
    """[env]: its steps so far."""
    discounted_returns: ByEnv[Any]
    """[env]: the next trajectory's `first_return`."""
    recent: RecentEpisodes
    steps: Count
    total_steps: Count
    updates: Any
    key: Any
    """The key that the seed gave. Every other key follows from it and from `updates`."""
    fault: Fault
    """Why the run has stopped early, if `fault.cause` is not 0."""
    replay: ByEnv[Any] = ()
    """[env]: the replay buffer, if the agent has one."""
    in_later_cohort: ByEnv[Any] = ()
    """[env]: whether the unfinished episode is of the later cohort; see `rollouts.episodes`."""
    best: Any = ()
    """The `AgentState` that has scored highest in an evaluation. A `Trainer` keeps none."""
    env_parameters: Any = ()
    """In a run with hooks, a device environment's parameters, by name."""

    @staticmethod
    def env_axes() -> "RunState":
        """For each field, the axis along which it is split among shards, or None."""
        axes = RunState._make(0 if name in _SPLIT else None for name in RunState._fields)
        return axes._replace(agent=AgentState.env_axes())

    @staticmethod
    def first(
        agent: Agent,
        key: Any,
        num_envs: int,
        steps: int,
        window: int,
        axis_name: str | None,
    ) -> "RunState":
        """A new run, without environments. `num_envs` is this shard's."""
        zeros = varying(jnp.zeros(num_envs), axis_name)
        state = agent.with_envs(agent.init(device_key(key, Stream.PARAMETERS)), num_envs)
        run = RunState(
            agent=state._replace(per_env=varying(state.per_env, axis_name)),
            actors=(),
            waiting_policies=(),
            running_returns=zeros,
            running_lengths=zeros,
            discounted_returns=zeros,
            recent=RecentEpisodes.none(window),
            steps=Count.of(0),
            total_steps=Count.of(steps),
            updates=jnp.zeros((), jnp.int32),
            key=key,
            fault=Fault.none(),
            in_later_cohort=zeros > 0,
        )
        return jax.tree.map(jnp.asarray, run)

    @property
    def active(self) -> jax.Array:
        """Whether the run has steps left to take, and has met no fault."""
        return self.steps.is_below(self.total_steps) & (self.fault.cause == 0)

    @property
    def policy(self) -> AgentState:
        """The agent as `best` would keep it."""
        return self.agent._replace(per_env=())

    def with_progress(self, earlier_totals: EarlierTotals = ()) -> "RunState":
        """Set the agent's `progress`, which it anneals by, to the share of steps that are done."""
        total = self.total_steps.as_float()
        for until, then in reversed(earlier_totals):
            total = jnp.where(
                self.steps.is_below(Count.of(until)), Count.of(then).as_float(), total
            )
        done = self.steps.as_float() / total
        progress = jnp.minimum(done, 1).astype(self.agent.progress.dtype)
        return self._replace(agent=self.agent._replace(progress=progress))

    def with_hyperparameters(self, floats: Mapping[str, Any]) -> "RunState":
        """With other values for some of the agent's float settings."""
        h, changes = self.agent.hyperparameters, {}
        for name, value in floats.items():
            if (dtype := getattr(getattr(h, name, None), "dtype", None)) is None:
                known = [path[0].name for path, _ in jax.tree.leaves_with_path(h)]
                see = "Sizes and choices are fixed when the agent is made."
                raise InputError.unknown("float setting", name, known, see)
            changes[name] = jnp.asarray(value, dtype)
        if not changes:
            return self
        h = dataclasses.replace(h, **changes)
        return self._replace(agent=self.agent._replace(hyperparameters=h))

    def beginning_with(self, agent: AgentState) -> "RunState":
        """On the host: with this agent, which is then also the best and all that wait to act."""
        run, waiting = self._replace(agent=agent), self.waiting_policies
        waiting = waiting and jax.tree.map(np.full_like, waiting, agent.for_acting())
        return run._replace(best=run.policy, waiting_policies=waiting)

    def with_episodes_of(self, other: "RunState") -> "RunState":
        """With the other's environments, and all that it knows of the episodes under way."""
        return self._replace(
            agent=self.agent._replace(per_env=other.agent.per_env),
            waiting_policies=other.waiting_policies,
            recent=self.recent._replace(pending=other.recent.pending),
            **{name: getattr(other, name) for name in _SPLIT if name != "replay"},
        )

    def keys(self) -> jax.Array:
        """The next update's two keys: for its rollout, and for learning from it."""
        return jax.random.split(device_key(self.key, Stream.TRAINING, self.updates))


_SPLIT = [
    name
    for name, hint in get_type_hints(RunState, include_extras=True).items()
    if _BY_ENV in get_args(hint)
]
