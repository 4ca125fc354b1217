"""How many actors there are, where they act, and how far behind the learner."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ...envs import Setting


@dataclass(frozen=True)
class ActorConfig:
    """The side of a run that collects experience."""

    count: Annotated[
        int,
        Setting(
            "The number of threads that step environments; 0 chooses it from the cores and the "
            "batch.",
            0,
            at_most=1024,
        ),
    ] = 0
    device: Annotated[
        Literal["auto", "learner", "cpu", "spare"],
        Setting(
            "Where the actors run the policy; auto keeps a small network on the CPU, and spare "
            "means the GPUs beyond --devices."
        ),
    ] = "auto"
    lag: Annotated[
        int,
        Setting(
            "In the pipelined schedule: the number of updates by which the acting "
            "policy is behind.",
            0,
            at_most=256,
        ),
    ] = 1
    freshest: Annotated[
        bool,
        Setting(
            "In the pipelined schedule: act with the newest policy, so that actors.lag is only a "
            "bound. Runs are then not repeatable."
        ),
    ] = False
