"""The hook that gives a member of population-based training its present settings.

A member's config.yaml has only its first settings. The later ones are in this hook's state, and so
in its checkpoints, whether it goes on in its sweep or alone.
"""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

from ...launch.schedules import Update
from ..runs.record import Record
from .hooks import Changes


class Stage(TypedDict):
    """A stretch of a policy's training, in one trial and with one set of settings."""

    step: int
    """Where it began."""
    trial: str
    settings: dict[str, float]
    """The varied ones, by their dotted keys."""


class Lineage(TypedDict):
    rounds: int
    """How many rounds of selection the member has been through."""
    stages: list[Stage]
    """Those of its present policy, oldest first. The last one is its own."""


class InheritedSettings:
    """A `Hook` whose state is a `Lineage`, which only a round of selection changes."""

    name = "pbt"

    def updates_until_due(self, record: Record) -> float:
        return math.inf

    def after_span(self, state: Any, updates: Sequence[Update], record: Record) -> Any:
        return state

    def changes(self, state: Lineage) -> Changes:
        settings = state["stages"][-1]["settings"]
        floats = {key.removeprefix("agent."): value for key, value in settings.items()}
        return Changes(floats, notes=settings)
