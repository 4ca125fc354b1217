"""What every back end is given, and what it gives back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from .errors import InputError
from .hangs import HangDetector
from .origins import UNDECIDED
from .settings import Setting
from .spaces import Actions, Observations

Backend = Literal["auto", "gymnax", "envpool", "gymnasium", "brax", "jax"]
Wrappers = tuple[str | Mapping[str, Mapping[str, Any]], ...]
"""Innermost first. Each is an import path, or a mapping from one to its keyword arguments."""


@dataclass(frozen=True)
class EnvConfig:
    """An environment and its settings."""

    name: Annotated[str, Setting("The environment; see `shoal list envs`. Or my_file:MyEnv.")]
    backend: Annotated[
        Backend,
        Setting(
            "The library in which env.name is looked up; auto tries each in turn, and jax means "
            "a JaxEnv: a suite's, or your own."
        ),
    ] = "auto"
    num_envs: Annotated[
        int,
        Setting(
            "The number of environments over all devices, or in each Hogwild worker.", at_least=1
        ),
    ] = 16
    max_episode_steps: Annotated[
        int,
        Setting(
            "Truncate episodes after this many steps; 0 keeps the environment's own limit.",
            at_least=0,
        ),
    ] = 0
    threads: Annotated[
        int,
        Setting(
            "The number of envpool threads for each actor; 0 divides the cores among the actors.",
            0,
            at_most=1024,
        ),
    ] = 0
    subprocesses: Annotated[
        Literal["auto", "always", "never"],
        Setting(
            "Gymnasium: always gives each environment a process; auto shares them among a worker "
            "for each core, if that is quicker."
        ),
    ] = "auto"
    frame_size: Annotated[
        int, Setting("Atari: height and width of a frame.", at_least=8, at_most=210)
    ] = 84
    sticky_actions: Annotated[
        float,
        Setting("Atari and MinAtar: chance that a frame repeats the last action.", 0, at_most=1),
    ] = 0.0
    episodic_life: Annotated[
        bool, Setting("Atari: the learner sees a lost life as the end of an episode.")
    ] = True
    clip_rewards: Annotated[bool, Setting("Atari: the learner sees each reward's sign.")] = True
    action_mask: Annotated[
        bool,
        Setting(
            "Gymnasium: obey any mask in info['action_mask'], or from an action_masks() method.",
        ),
    ] = True
    kwargs: Annotated[
        Mapping[str, Any], Setting("The environment's own arguments: --env.kwargs.size=5.")
    ] = field(default_factory=dict, hash=False)
    channels: Annotated[
        Literal["auto", "first", "last"],
        Setting("Which axis of an image holds its channels; auto guesses from the shape."),
    ] = "auto"
    timeout: Annotated[
        float,
        Setting(
            "Fail the run if a call to an environment takes this many seconds; 0 is no limit.", 0
        ),
    ] = 300.0
    space_rules: Annotated[
        int,
        Setting(
            "The version of the rules by which Shoal adapts an environment and its spaces. A "
            "saved run keeps the version that it was trained with.",
            at_least=1,
            at_most=3,
        ),
    ] = 3
    wrappers: Annotated[
        Wrappers,
        Setting("Wrap the environment in these, innermost first: 'my_file:A, my_file:B: {n: 4}'."),
    ] = field(default=(), hash=False)
    sum_info: Annotated[
        tuple[str, ...],
        Setting("Log these keys of `info` as their sum over an episode, not as their last value."),
    ] = ()
    crop_frames: Annotated[
        bool,
        Setting(
            "Atari: keep only lines 34 to 193 of the screen, which are Pong's field without its "
            "score.",
        ),
    ] = False
    origins: Annotated[
        tuple[str, ...],
        Setting(
            "Gymnasium: subtract these from the observation's elements, as INDEX:VALUE. auto finds "
            "those that float32 would blur, such as times.",
        ),
    ] = UNDECIDED
    stagger: Annotated[
        int,
        Setting(
            "Cut one episode short in each environment, at times spread over this many steps, so "
            "that episodes of one length do not stay in step; 0 cuts none. Not for gymnax, "
            "replay or Hogwild.",
            at_least=0,
        ),
    ] = 0


class _TimeStepFields(NamedTuple):
    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    valid: Any
    score: Any
    """The reward as it is reported: never clipped."""
    finished: Any
    """The episode as it is reported ended: a whole game, not a life."""


class TimeStep(_TimeStepFields):
    """The outcome of one step.

    The step that ends an episode gives its last observation. The next one ignores its action,
    gives the new episode's first observation with no reward, and is not `valid`. If the episode
    was one life of a game, that step may still add to the `score`, and may finish the game.
    """

    info: Mapping[str, Any] = MappingProxyType({})
    """Where `finished` is set, the episode's numbers by their keys, or NaN for one that it lacks.

    The keys can differ from step to step, so this is no field of the tuple, and steps can be
    stacked as pytrees. It is lost through `jit` and `vmap`; see `DeviceEnv.step_with_info`.
    """

    def with_info(self, info: Mapping[str, Any]) -> "TimeStep":
        step = TimeStep(*self)
        step.info = info
        return step

    def _replace(self, **changes: Any) -> "TimeStep":  # pyright: ignore[reportIncompatibleMethodOverride]
        return super()._replace(**changes).with_info(self.info)


@dataclass(frozen=True)
class DeviceEnv:
    """One environment as pure functions, to be batched by `vmap` and compiled."""

    name: str
    observation_space: Observations
    action_space: Actions
    reset: Callable[[Any], tuple[Any, Any]]
    """key -> (state, observation)"""
    step: Callable[..., tuple[Any, TimeStep]]
    """(state, action, key) -> (state, time step)"""
    render: Callable[[Any], Any] | None = None
    """state -> a picture, on the host"""
    info_keys: tuple[str, ...] = ()
    """Those of the time step's `info` that are logged."""
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False, compare=False)
    """The numbers that it was built with, by name."""
    rebuilt: "Callable[[Mapping[str, Any]], DeviceEnv] | None" = None
    """Some of the `parameters`, which may be traced -> the environment with those"""
    inputs: Mapping[str, Any] = field(default_factory=dict, hash=False, compare=False)
    """The `parameters` that a run's programs take as arrays, so that they can change."""
    costly_reset: bool = False
    """If so, `step` takes `resets=False`, and then leaves a row that is not valid to be reset."""
    cut_short: Callable[[Any, Any], Any] | None = None
    """(a first state, steps) -> one whose episode ends within those steps, and has the score NaN.
    With 0 steps it is left as it is."""

    def step_with_info(
        self, state: Any, action: Any, key: Any, **options: Any
    ) -> tuple[Any, TimeStep, Any]:
        """`step`, and the time step's `info` as a dict that has just the `info_keys`."""
        state, outcome = self.step(state, action, key, **options)
        return state, outcome, {name: outcome.info.get(name, math.nan) for name in self.info_keys}

    def carrying(
        self, first: Any, step: Callable[..., Any], wrap: "Callable[[DeviceEnv], DeviceEnv]"
    ) -> "DeviceEnv":
        """What `wrap` makes of it: an environment whose state is a pair, this one's and `first`.

        `step` takes those two apart.
        """

        def reset(key: Any) -> tuple[Any, Any]:
            state, observation = self.reset(key)
            return (state, first), observation

        paint, rebuilt, cut = self.render, self.rebuilt, self.cut_short
        return replace(
            self,
            reset=reset,
            step=lambda state, action, key, **options: step(*state, action, key, **options),
            render=paint and (lambda state: paint(state[0])),
            rebuilt=rebuilt and (lambda values: wrap(rebuilt(values))),
            cut_short=cut and (lambda state, steps: (cut(state[0], steps), state[1])),
        )

    def require_info_key(self, setting: str, key: str) -> None:
        if key not in self.info_keys:
            keys = ", ".join(self.info_keys) or "(none)"
            see = f"The numeric keys of {self.name}'s info are {keys}."
            raise InputError.unknown(f"key of info in {setting}", key, self.info_keys, see)


class EnvBatch(Protocol):
    """Live environments on the host. Arrays are NumPy's, with a leading [env] axis."""

    def reset(self) -> Any: ...

    def step(self, action: Any) -> TimeStep: ...

    def change(self, values: Mapping[str, Any]) -> None:
        """Set these of `HostEnv.attributes` in every environment, even before a reset."""
        ...

    def render(self) -> Any:
        """A picture of the first environment, if the batch was made to give one."""
        ...

    def close(self) -> None: ...


@runtime_checkable
class SimulatorBatch(EnvBatch, Protocol):
    """A batch of envpool's or Gymnasium's environments."""

    def reset_some(self, which: Any, observation: Any) -> Any:
        """Abandon the episodes where `which` is set, and give `observation` with their new rows."""
        ...


class Notes(NamedTuple):
    """What a traced step gives beside its time step."""

    integers: list[Any]
    """The parts of the observation whose range is to be checked."""
    info: dict[str, Any]


@runtime_checkable
class TraceableBatch(SimulatorBatch, Protocol):
    """A batch that, once it has been reset, can be stepped by a compiled program instead."""

    @property
    def sums_info(self) -> bool:
        """Whether `checked` has to add up any of the notes' `info`."""
        ...

    def first_position(self) -> Any:
        """A pytree of arrays, for the program to carry from each step to the next."""
        ...

    def traced_step(
        self, position: Any, action: Any, among: Sequence[Self] = ()
    ) -> tuple[Any, TimeStep, Notes]:
        """The next position, the time step, and notes for `checked`. It moves the simulator.

        With `among`, the position may be that of any of those batches, which are like this one.
        """
        ...

    def checked(self, steps: TimeStep, notes: Notes) -> TimeStep:
        """On the host: raise what `step` would for [time, env] steps, and add their `info`."""
        ...


@dataclass(frozen=True)
class HostEnv:
    """An environment that runs outside JAX."""

    name: str
    observation_space: Observations
    action_space: Actions
    open: Callable[[Sequence[int], int], EnvBatch]
    """(a seed for each environment, cores to use) -> a batch"""
    open_to_render: Callable[[int], EnvBatch] | None = None
    """seed -> a batch of one, which can `render`"""
    frame_rate: float = 30.0
    """Steps in a second of video."""
    hangs: HangDetector = field(default_factory=HangDetector)
    """Times the calls of all its batches. Whoever waits for one should poll it."""
    may_be_exclusive: bool = False
    """Whether an instance might hold a port or a licence that keeps others from starting."""
    has_time_limit: bool = False
    """Whether its episodes are known to end, however long they take."""
    open_to_evaluate: Callable[[Sequence[int], int], EnvBatch] | None = None
    """As `open`, without what only helps a learner, such as episodes that end at a lost life."""
    remembers: bool = False
    """Whether an instance keeps something through a reset, such as its place in a list."""
    normalizers: frozenset[str] = frozenset()
    """What its wrappers ask to have normalised, of `observation` and `reward`. That is left to the
    agent."""
    origins: tuple[str, ...] | None = None
    """`env.origins` as they were decided, on a back end that has them."""
    protocol: str = ""
    """How the task is set up, where papers differ in that."""
    traceable: bool = False
    """Whether `open` gives a `TraceableBatch`."""
    attributes: frozenset[str] = frozenset()
    """The names of those that a batch can `change`."""
    count_workers: Callable[[int, int], int] = lambda num_envs, cores: 0
    """The processes that `open` would start."""


Env = DeviceEnv | HostEnv
