"""The settings of `evaluate`."""

from typing import Literal

from ..configs import Field
from ..envs import Setting

Which = Literal["best", "last"]
FIELDS = {
    "episodes": Field(int, 10, Setting("Episodes to play.", 1, at_most=100_000)),
    "policy": Field(Which, "best", Setting("The best in training's evaluations, or the last.")),
    "greedy": Field(bool, None, Setting("Take the likeliest action; by default as in training.")),
    "seed": Field(int, 0, Setting("Another value gives other episodes.", 0)),
    "video": Field(str, None, Setting("Also film an episode, to this .mp4 or .gif file.")),
}
