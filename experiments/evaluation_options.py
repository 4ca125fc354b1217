"""The settings of `evaluate`."""

from typing import Literal

from ..configs import Field
from ..envs import Setting

Which = Literal["best", "last"]
FIELDS = {
    "episodes": Field(int, 10, Setting("The number of episodes to play.", 1, at_most=100_000)),
    "policy": Field(
        Which,
        "best",
        Setting("Play the policy that scored best in training's evaluations, or the last one."),
    ),
    "greedy": Field(bool, None, Setting("Take the likeliest action; by default as in training.")),
    "seed": Field(int, 0, Setting("The seed of the episodes that are played.", 0)),
    "video": Field(str, None, Setting("Also film an episode, to this .mp4 or .gif file.")),
}
