"""The settings of `evaluate`."""

from ..configs import Field, WhichPolicy
from ..envs import Setting

FIELDS = {
    "episodes": Field(int, 10, Setting("The number of episodes to play.", 1, at_most=100_000)),
    "policy": Field(
        WhichPolicy,
        "best",
        Setting(
            "The policy that scored best in training's evaluations, the last one, or the one "
            "that was kept at so many steps.",
            1,
            at_most=10**15,
        ),
    ),
    "greedy": Field(
        bool, None, Setting("Take the likeliest action; by default the run's eval.greedy decides.")
    ),
    "seed": Field(int, 0, Setting("The seed of the episodes that are played.", 0)),
    "video": Field(str, None, Setting("Also film an episode, to this .mp4 or .gif file.")),
}


def can_change(key: str) -> bool:
    """Whether `evaluate` takes this one of a run's settings."""
    return key == "eval.max_steps" or (key.startswith("env.") and key != "env.num_envs")
