"""How Hogwild workers share, and what they do about old gradients."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ....envs import Setting

_MOST_BY_DEFAULT = 16


def count_workers(given: int, physical_cores: int) -> int:
    return given or min(physical_cores, _MOST_BY_DEFAULT)


@dataclass(frozen=True)
class HogwildConfig:
    """Ages are in updates, by all workers together."""

    weights: Annotated[
        Literal["synced", "shared"],
        Setting("Copy the shared weights once a rollout, or read them at every step."),
    ] = "synced"
    moments: Annotated[
        Literal["shared", "own"], Setting("The optimiser's averages: one set, or one a worker.")
    ] = "shared"
    device: Annotated[Literal["cpu", "gpu"], Setting("Where workers compute.")] = "cpu"
    max_age: Annotated[int, Setting("Drop gradients older than this; 0 never does.", 0)] = 0
    half_age: Annotated[
        float, Setting("Divide steps by 1 + age / this; 0 leaves them whole.", 0)
    ] = 0.0
    delay: Annotated[
        int, Setting("Hold rollouts back by about this many, to study age.", 0, at_most=1024)
    ] = 0
    restarts: Annotated[int, Setting("Dead workers to replace, in each launch.", 0)] = 3

    def step_size(self, age: int) -> float:
        """The factor on the step of a gradient of this age."""
        if self.max_age and age > self.max_age:
            return 0.0
        return 1 / (1 + age / self.half_age) if self.half_age else 1.0
