"""Hooks, which are the only way to steer a run. The loop calls them between spans of updates."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ...launch.schedules import Update
from ..runs.record import Record


class Changes(NamedTuple):
    """What a hook wants of the next updates."""

    floats: Mapping[str, float] = MappingProxyType({})
    """New values for the agent's float settings, by their names."""
    rollout_length: int | None = None
    notes: Mapping[str, Any] = MappingProxyType({})
    """Entries for the rows of those updates."""


class Hook(Protocol):
    """Its state is what JSON can hold, and is checkpointed. It is None before the first span."""

    name: str

    def updates_until_due(self, record: Record) -> float:
        """A span is no longer than this, so that its length cannot change the result."""
        ...

    def after_span(self, state: Any, updates: Sequence[Update], record: Record) -> Any:
        """The new state, given a span's updates and the record that counts them."""
        ...

    def changes(self, state: Any) -> Changes: ...


class Selection(Protocol):
    """A hook for a whole population, which replaces some of its runs by copies of others."""

    def next_round_at(self) -> float:
        """The count of steps at which every run is to wait for the next round; infinite if none."""
        ...

    def select(self, records: Mapping[int, Record]) -> dict[int, int]:
        """Hold a round among these runs. Returns, for each that is replaced, the run to copy."""
        ...

    def saved(self) -> None:
        """Every run has a checkpoint from after the latest round."""
        ...
