"""Where a policy has been in population-based training. It is kept in `Record.hooks`."""

from typing import TypedDict

LINEAGE = "pbt"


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
