"""What the host loop asks of a runner, and what a `MeshRunner` asks of its source of rollouts."""

# ruff: noqa: B027 (Some of a source's methods do nothing by default.)

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ..compilation import Compilation
from ..layout import Layout
from ..profiling.stopwatch import Stopwatch
from ..replay.placed import PlacedBuffers
from ..seeds import seed_of
from ..state import RunState
from .reports import Evaluation, Span, UpdateReport

WhileWaiting = Callable[[], None]
"""The host's own work, which a runner calls once while it would otherwise wait."""


class SpanRequest(NamedTuple):
    """A span is the updates that are made between two turns of the host loop."""

    updates: int
    """The most that it may have."""
    pause_at: Sequence[int]
    """For each run, the count of steps at which it is to wait."""
    time_phases: bool = False
    """Whether to measure, by programs of their own, how an update's time divides."""


class Changes(NamedTuple):
    """How a run is to differ from its config."""

    floats: Mapping[str, float] = MappingProxyType({})
    """The agent's float settings, by their names."""
    env: Mapping[str, Any] = MappingProxyType({})
    """The environment's parameters or attributes, by their names."""
    rollout_length: int | None = None


@dataclass
class Position:
    """A run's seed and counts, which the host keeps so that it need not ask the device."""

    seed: int
    steps: int
    updates: int

    @staticmethod
    def of(state: RunState) -> "Position":
        return Position(seed_of(state.key), int(state.steps), int(state.updates))

    def add(self, updates: Sequence[UpdateReport]) -> None:
        self.steps += sum(update.steps for update in updates)
        self.updates += sum(update.updates for update in updates)


class Runner(Protocol):
    """Holds the state of one run or of several. Every rank makes the same calls.

    The states that it takes and gives are on the host. There, a replay buffer is too large to hold
    whole, so `RunState.replay` is the `ReadParts` function that reads it.
    """

    def new_states(self, seeds: Sequence[int], changes: Sequence[Changes]) -> list[RunState]:
        """What these seeds give, for the caller to restore checkpoints into."""
        ...

    def start(
        self, states: Sequence[RunState], changes: Sequence[Changes], while_waiting: WhileWaiting
    ) -> None:
        """Place the runs, open their environments, and finish compiling."""
        ...

    def advance(
        self, request: SpanRequest, watch: Stopwatch, while_waiting: WhileWaiting
    ) -> list[Span]:
        """Make a span of updates, and charge its time to `watch`. A stop may cut it short."""
        ...

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        """Score these runs' policies, now or, unless they train no more, in a later `Span`.

        May raise `Stopped`.
        """
        ...

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        """Keep the policies of these evaluations, which have just been reported."""
        ...

    def change(self, run: int, changes: Changes) -> None:
        """Apply them from the next rollout on."""
        ...

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        """In a population, have each of these runs go on from where its parent is."""
        ...

    def fetch(self, runs: Sequence[int]) -> list[RunState]:
        """A replay buffer has to be read before the next span."""
        ...

    def close(self) -> None:
        """End all work. States can still be fetched."""
        ...


class Source(abc.ABC):
    """Where rollouts come from, with the program that learns from them.

    Its states are on the devices and have no `best`, unless they are said to be on the host. The
    methods that do nothing here are for a source that keeps environments outside the state.
    """

    evaluation_layout: Layout
    buffers: PlacedBuffers | None = None

    @property
    @abc.abstractmethod
    def programs(self) -> dict[str, Compilation]:
        """The learner's, by name. Nothing has to be started for these to be inspected."""

    @abc.abstractmethod
    def learning_program(self) -> Compilation:
        """For rollouts of the present size."""

    @abc.abstractmethod
    def open(self, states: Sequence[RunState], positions: list[Position], changes: Changes) -> None:
        """Get ready for these runs, which are on the host. It keeps their `positions` up to date.

        `changes` are the first run's.
        """

    @abc.abstractmethod
    def advance(
        self, state: RunState, request: SpanRequest, watch: Stopwatch, while_waiting: WhileWaiting
    ) -> tuple[RunState, list[Span]]:
        """It may donate the state."""

    @abc.abstractmethod
    def resize(self, length: int, rows: int) -> None:
        """Make rollouts of `length` steps, padded to `rows`."""

    def warm_up(self, state: RunState) -> None:
        """Wait for the programs of its actors."""

    def change_env(self, values: Mapping[str, Any]) -> None:
        """Set attributes of a lone run's environments."""

    def restart(self, states: Mapping[int, RunState]) -> None:
        """These runs, which are on the host, have become copies of others."""

    def completed(self, run: int, state: RunState) -> RunState:
        """A state on the host, with whatever of it the devices do not hold."""
        return state

    def settle(self, watch: Stopwatch) -> None:
        """Wait for the rollouts that have been ordered ahead."""

    def close(self) -> None:
        """Close the environments."""


def padded_length(length: int, first: int) -> int:
    """The rows that hold a rollout: `first`, doubled until it fits. The spare ones are not valid.

    A program is compiled for each such size, and so not for each length.
    """
    return first << ((length - 1) // first).bit_length()
