"""Hooks, which are the only way to steer a run. The loop calls them between spans of updates."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ...launch.runner import UpdateReport
from ..runs.record import Record

REASONS = (None, "score", "time", "request")
"""For finishing early. Ranks send each other a reason as its index here."""


class Decision(NamedTuple):
    """What a hook wants of the run. By default, nothing."""

    changes: Mapping[str, Any] = MappingProxyType({})
    """New values of settings, by their dotted keys. They hold until they are changed again."""
    notes: Mapping[str, Any] = MappingProxyType({})
    """Entries for the next rows."""
    finish: str | None = None
    """One of the `REASONS`. The run then finishes as soon as its last row is known."""


class Hook:
    """It overrides what it needs. Any state that it has is JSON in `Record.hooks`, and so is saved.

    Every rank makes the same calls. What follows from the record must not depend on a span's
    length, so a hook says where spans are to end.
    """

    def updates_until_due(self, record: Record) -> float:
        return math.inf

    def due_at(self, record: Record) -> float:
        """The same as a count of steps."""
        return math.inf

    def poll(self, record: Record) -> Decision:
        """For what depends on the clock or on the world. The first rank's `finish` holds."""
        return Decision()

    def before_span(self, record: Record) -> Decision:
        """The run is about to take steps, and has had any evaluation that was due."""
        return Decision()

    def after_span(self, record: Record, updates: Sequence[UpdateReport]) -> Decision:
        """The record has counted these updates, of which there is at least one."""
        return Decision()

    def after_evaluation(self, record: Record) -> Decision:
        return Decision()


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
