"""How Hogwild workers share, and what they do about old gradients."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ...envs import Setting

_MOST_BY_DEFAULT = 16


def count_workers(given: int, physical_cores: int) -> int:
    return given or min(physical_cores, _MOST_BY_DEFAULT)


@dataclass(frozen=True)
class HogwildConfig:
    """A gradient's age is the number of updates by all workers since its weights were read."""

    weights: Annotated[
        Literal["synced", "shared"],
        Setting(
            "Whether a Hogwild worker copies the shared weights for each rollout (synced), or "
            "reads them at every step (shared)."
        ),
    ] = "synced"
    moments: Annotated[
        Literal["shared", "own"],
        Setting("Whether Hogwild workers share the optimiser's moments, or each keeps its own."),
    ] = "shared"
    device: Annotated[Literal["cpu", "gpu"], Setting("Where Hogwild workers compute.")] = "cpu"
    max_age: Annotated[
        int, Setting("Drop a gradient that is more than this many updates old; 0 never does.", 0)
    ] = 0
    half_age: Annotated[
        float,
        Setting(
            "Shrink stale steps, so that a gradient this many updates old takes half a step; "
            "0 leaves steps whole.",
            0,
        ),
    ] = 0.0
    delay: Annotated[
        int,
        Setting(
            "Delay learning from each rollout by about this many updates, to imitate more workers.",
            0,
            at_most=1024,
        ),
    ] = 0
    restarts: Annotated[
        int, Setting("Replace at most this many dead or hung workers in one launch.", 0)
    ] = 3

    def step_size(self, age: int) -> float:
        """The factor on the step of a gradient of this age."""
        if self.max_age and age > self.max_age:
            return 0.0
        return 1 / (1 + age / self.half_age) if self.half_age else 1.0
