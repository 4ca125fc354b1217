"""What an agent is, to the code that runs it."""

import dataclasses
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar, dataclass_transform, get_type_hints

import jax
import jax.numpy as jnp

from ..envs import Annealing, InputError, Observations, Trajectory, declared_settings
from .types import (
    Carry,
    Diagnostics,
    Observation,
    OptState,
    Params,
    PRNGKey,
    PyTree,
    Scalar,
    Settings,
)

T = TypeVar("T")
PRIORITY = "priority"
"""The diagnostic by which an update gives each replayed row its new priority, as [1, column]."""


@dataclass_transform(frozen_default=True)
def hyperparameters(cls: type[T]) -> type[T]:
    """Make a frozen dataclass whose floats are traced leaves and whose other fields are static.

    A number, a truth value or a `Literal` with a default is a setting. Annotate it with a `Setting`
    to give it help, limits or annealing.

    >>> @hyperparameters
    ... class Hyperparameters:
    ...     rollout_length: int = 32
    ...     cost: float = 0.5
    >>> jax.tree.leaves(Hyperparameters())
    [0.5]
    """
    cls = dataclasses.dataclass(frozen=True)(cls)
    types = get_type_hints(cls)
    traced = [name for name in types if types[name] is float]
    static = [name for name in types if types[name] is not float]
    for name, annealing in _annealings(cls).items():
        for other in {name, *annealing.settings} - {*traced}:
            raise InputError(
                f"{cls.__name__}.{name} anneals {', '.join(annealing.settings)}, but {other} is no "
                "float field. Declare it as one."
            )
    return jax.tree_util.register_dataclass(cls, traced, static)


def _annealings(cls: type) -> dict[str, Annealing]:
    return {name: each.anneals for name, each in declared_settings(cls).items() if each.anneals}


class AgentState(NamedTuple):
    """All that an agent knows. Every device holds a copy of all of it but `per_env`."""

    params: Params
    optimizer: OptState
    statistics: PyTree
    """Running moments, for normalising."""
    hyperparameters: Settings
    """An instance of the agent's class. In `act` and `update` its floats have been annealed."""
    progress: Scalar
    """The share of the run that is done, from 0 to 1. The caller sets it."""
    version: Scalar
    """The number of updates so far."""
    target: Params = ()
    """The target network's parameters, where there is one."""
    curvature: PyTree = ()
    """The running Kronecker factors of a preconditioner, where there is one."""
    own: PyTree = ()
    """Whatever else it keeps, such as further networks. It must be the same on every shard."""
    per_env: PyTree = ()
    """[env, ...]: what `update` keeps for each of its shard's environments. It begins as
    `Agent.initial_per_env`, and does so again if a resume has to begin new episodes."""

    @staticmethod
    def env_axes() -> "AgentState":
        """For each field, the axis along which it is split among shards, or None."""
        return AgentState._make(0 if name == "per_env" else None for name in AgentState._fields)

    def for_acting(self) -> "AgentState":
        """The state without what only an update uses."""
        return self._replace(optimizer=None, target=(), curvature=(), per_env=())

    def annealed(self) -> "AgentState":
        """With its settings as they stand at its `progress`. Annealing twice changes nothing."""
        h, values = self.hyperparameters, {}
        for name, (settings, rule) in _annealings(type(h)).items():
            done = getattr(h, name) * self.progress
            values |= {each: rule(values.get(each, getattr(h, each)), done) for each in settings}
            values[name] = jnp.zeros_like(done)
        return self._replace(hyperparameters=dataclasses.replace(h, **values)) if values else self


class Act(Protocol):
    def __call__(
        self,
        state: AgentState,
        carry: Carry,
        observation: Observation,
        keys: PRNGKey,
        greedy: bool = False,
    ) -> tuple[jax.Array, PyTree, Carry]:
        """Map [env, ...] observations and [env] keys to (action, its distribution, carry)."""
        ...


class Update(Protocol):
    def __call__(
        self, state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        """Learn from a trajectory.

        With `axis_name`, each shard passes its own environments and the same state and key,
        and all get the result of one update on the whole batch.
        """
        ...


class OptimizerRule(NamedTuple):
    """What Hogwild must know to take an agent's optimiser steps itself."""

    mean_decay: float | None
    """Adam's decay of the mean gradient. RMSProp keeps no mean."""
    square_decay: float
    epsilon: float
    epsilon_in_root: bool
    """Whether epsilon is added under the root, in which case bias is not corrected."""
    max_gradient_norm: float


class Phases(NamedTuple):
    """An update without its optimiser, for Hogwild's workers, which apply gradients themselves.

    `prepare`, `gradient`, `finish` and `learning_rate` are given a state that is `annealed`.
    """

    prepare: Callable[[AgentState, Trajectory, PRNGKey], tuple[PyTree, PyTree]]
    """(state, trajectory, key) -> (new statistics, work)"""
    gradient: Callable[[AgentState, PyTree, jax.Array], tuple[Params, Diagnostics, Any]]
    """(state, work, step) -> (gradient, diagnostics, whether to end the update without it)"""
    steps: int = 1
    finish: Callable[[AgentState, PyTree], tuple[PyTree, Diagnostics]] | None = None
    """(state, work) -> (new statistics, diagnostics)"""
    corrects_lag: bool = False
    """Whether to use the newest weights, and not those that acted."""
    optimizer_rule: Callable[[AgentState], OptimizerRule] | None = None
    learning_rate: Callable[[AgentState], jax.Array] | None = None
    """Hogwild needs these two."""
    refresh: Callable[[AgentState], AgentState] | None = None
    """What is done to the state every `refresh_every` gradient steps, such as a copy of the
    parameters to a target network."""
    refresh_every: int = 0


class Replay(NamedTuple):
    """The buffer from which an agent's `update` is to be fed. Sizes are in steps."""

    capacity: int
    start: int
    batch_size: int
    minibatches: int
    observe: Callable[[AgentState, Trajectory, str | None], AgentState] = lambda state, *_: state
    """(state, trajectory, axis name) -> the state with its normalisers updated. It is given each
    trajectory once, as it is collected."""
    n_step: int = 1
    """The most consecutive steps that one replayed row spans."""
    prioritized: bool = False
    """Whether to draw rows in proportion to the `PRIORITY` that the update last gave them."""
    keep_of_behaviour: Callable[[Any], Any] = lambda behaviour: behaviour
    """What the buffer is to store of the distribution that each action was drawn from."""


class Replayed(NamedTuple):
    """What a sample has beyond a trajectory's other fields. Leaves are [1, column, ...].

    A sample has one row. Each column's row spans up to `n_step` steps of one episode: it has the
    first one's observation and action, their summed reward, and the last one's outcome.
    """

    rewards: Any
    """[1, column, n_step]: the reward of each of those steps, and then zeros."""
    steps: Any
    priority: Any = ()
    total_priority: Any = ()
    """That of all the rows among which this one was drawn. Both are empty without priorities."""


class _AgentFields(NamedTuple):
    init: Callable[[PRNGKey], AgentState]
    act: Act
    update: Update
    initial_carry: Carry = ()
    """One environment's memory at the start of an episode; empty if it needs none."""
    phases: Phases | None = None
    replay: Replay | None = None
    last_return: Callable[[AgentState, Trajectory], jax.Array] | None = None
    """(state, trajectory) -> the next trajectory's `first_return`, if the agent needs one."""
    loop_counts: Callable[[Diagnostics], Mapping[str, jax.Array]] | None = None
    """From an update's diagnostics, how often the `while_loop` in each of its named scopes ran.
    It is needed only to count the all-reduces that such a loop makes."""
    vary_by_env: Callable[[AgentState, jax.Array], AgentState] | None = None
    """(state, [env] positions) -> the state that `act` gets in training, if environments are to
    explore differently. A position runs from 0 for a run's first environment to 1 for its last."""
    policy_observations: Observations | None = None
    """The part of the observation space on which actions depend, if that is known."""
    initial_per_env: PyTree = ()
    """One environment's `AgentState.per_env` at the start of a run."""


class Agent(_AgentFields):
    """Pure functions over an `AgentState`.

    `phases` are `update` in parts. So `_replace(update=...)` drops them, unless it is given others.
    """

    def act(  # pyright: ignore[reportIncompatibleVariableOverride]
        self, state: AgentState, *inputs: PyTree, **options: Any
    ) -> tuple[jax.Array, PyTree, Carry]:
        """`act(state, carry, observation, keys, greedy=False)`, with the settings annealed.

        Returns:
            For [env, ...] observations and [env] keys: the actions, their distribution, and the
            next carry.
        """
        return super().act(state.annealed(), *inputs, **options)

    def update(  # pyright: ignore[reportIncompatibleVariableOverride]
        self, state: AgentState, trajectory: Trajectory, key: PRNGKey, axis_name: str | None = None
    ) -> tuple[AgentState, Diagnostics]:
        """Learn from a trajectory, with the settings annealed.

        With `axis_name`, each shard passes its own environments and the same key, and all get the
        result of one update on the whole batch.

        Returns:
            The new state, and numbers to log. A setting that is being annealed is as it was given.
        """
        h, state = state.hyperparameters, self.with_envs(state, trajectory.valid.shape[1])
        new, diagnostics = super().update(state.annealed(), trajectory, key, axis_name)
        first = {}
        for name, annealing in _annealings(type(h)).items():
            first[name] = by = getattr(h, name)
            for each in annealing.settings:
                updated = first.get(each, getattr(new.hyperparameters, each))
                first[each] = jnp.where(by == 0, updated, getattr(h, each))
        if first:
            new = new._replace(hyperparameters=dataclasses.replace(new.hyperparameters, **first))
        return new, diagnostics

    def with_envs(self, state: AgentState, num_envs: int) -> AgentState:
        """The state with a first `per_env` for so many environments, unless it has one."""
        if jax.tree.leaves(state.per_env):
            return state

        def for_each(leaf: jax.Array) -> jax.Array:
            return jnp.full((num_envs, *jnp.shape(leaf)), leaf, jnp.result_type(leaf))

        return state._replace(per_env=jax.tree.map(for_each, self.initial_per_env))

    def _replace(self, **changes: Any) -> "Agent":  # pyright: ignore[reportIncompatibleMethodOverride]
        outdated = {"phases": None} if "update" in changes else {}
        return super()._replace(**outdated | changes)

    def for_envs(self, state: AgentState, index: Any, num_envs: int) -> AgentState:
        """The state with which to train in the environments that have these global indices."""
        return self.vary_by_env(state, index / max(num_envs - 1, 1)) if self.vary_by_env else state


class Roles(NamedTuple):
    """The names of the settings that code outside `agents` may read or change, by their use.

    An algorithm need not have all of them.
    """

    trust_region: str = "max_kl"
    """A float that hooks may change between updates."""
    noise_switch: str = "measure_noise"
    """Turns on the measurement of the gradient noise scale, which compares environments."""
    replayed_batch: str = "batch_size"
    """The steps in a replayed minibatch, which `shoal scale` grows with the environments."""
    minibatches: str = "minibatches"
    """The parts of a batch, each of which gives one gradient."""
    observation_normalizer: str = "normalize_observations"
    """Turns on the running normaliser whose moments are `statistics["observation"]`."""
    reward_normalizer: str = "scale_rewards"
    """The same for `statistics["return"]` and `statistics["largest_reward"]`."""


class Algorithm(NamedTuple):
    """An entry in the registry of agents."""

    summary: str
    hyperparameters: type
    """A dataclass of `Setting`s, with `rollout_length` among them."""
    make: Callable[..., Agent]
    """(observation space, action space, hyperparameters, network) -> agent"""
    schedules: tuple[str, ...] = ("sync",)
    """The default first. `pipelined` needs replay or a correction for lag, and `hogwild` needs
    `Phases`."""
    roles: Roles = Roles()
    cheaper: Mapping[str, str] = MappingProxyType({})
    """For some phases of the update, the flags whose lowering makes it cheaper."""

    def setting_for(self, role: str) -> str | None:
        """The name of the setting that has one of the `Roles`, if there is such a setting."""
        name = getattr(self.roles, role)
        return name if name in get_type_hints(self.hyperparameters) else None
