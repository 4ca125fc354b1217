"""Where a replay buffer is kept. What it holds, and how it is sampled, is up to the agent."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ...envs import Setting


@dataclass(frozen=True)
class ReplayConfig:
    """The settings that apply to any agent with a replay buffer."""

    save: Annotated[
        bool,
        Setting("Save the replay buffer with checkpoints. If not, a resumed run fills it again."),
    ] = True
    device: Annotated[
        Literal["auto", "cpu"],
        Setting(
            "Where the replay buffer is kept. auto is on the learner's devices or, with envpool "
            "and Gymnasium, in the host's memory if the devices have no room."
        ),
    ] = "auto"
