"""Hooks, which are the only way to steer a run. The loop calls them between spans of updates."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ...launch.schedules import Update
from ..runs.record import Record


class Changes(NamedTuple):
    """What a hook wants of the next updates."""

    floats: Mapping[str, float] = MappingProxyType({})
    """New values for the agent's float settings, whose names come from its `Roles`."""
    rollout_length: int | None = None
    notes: Mapping[str, Any] = MappingProxyType({})
    """Entries for the rows of those updates."""


class Hook(Protocol):
    """Its state is what JSON can hold, and is checkpointed. It is None before the first span."""

    name: str

    def updates_until_due(self, record: Record) -> int:
        """A span is no longer than this, so that its length cannot change the result."""
        ...

    def after_span(self, state: Any, updates: Sequence[Update], record: Record) -> Any:
        """The new state, given a span's updates and the record that counts them."""
        ...

    def changes(self, state: Any) -> Changes: ...
