"""The work on which Shoal and its peers are compared, and how each is placed on two cores."""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    """A library, set up one way."""

    label: str
    environment: str
    """Names its requirements file."""
    script: str
    setup: dict[str, Any]


class Work(NamedTuple):
    about: str
    agent: str
    env: str
    num_envs: int
    rollout_length: int
    epochs: int
    """TRPO's are the critic's. With a replay buffer, the gradient steps after each rollout."""
    minibatch: int
    score: float | None = None
    """The return to which a cold start is timed."""
    cg_steps: int = 10
    stride: int = 1
    patience: int = 500_000
    """The steps after which a run that has not reached the score is ended."""

    @property
    def frames(self) -> bool:
        return self.env == "Pong-v5"


class Goal(NamedTuple):
    """A return to reach, where each library brings its own settings as `setup["tuned"]`."""

    agent: str
    env: str
    score: float
    patience: int = 10_000_000
    frames: bool = False


def shoal(**setup: Any) -> Entry:
    return Entry("Shoal", "shoal", "with_shoal.py", setup)


def sb3(label: str, envs: str = "own", **setup: Any) -> Entry:
    """`envs` may also be "subprocesses", which is slower on two cores."""
    label += ", fed by envpool" * (envs == "envpool")
    return Entry(label, "sb3", "with_sb3.py", {"envs": envs, "threads": 2, **setup})


def rl_games(config: str, threads: int = 2) -> Entry:
    return Entry("rl_games", "rl_games", "with_rl_games.py", {"config": config, "threads": threads})


def sample_factory(*flags: str) -> Entry:
    return Entry("Sample Factory", "sample_factory", "with_sample_factory.py", {"flags": [*flags]})


def pufferlib(config: str, *flags: str, threads: int = 1) -> Entry:
    setup = {"config": config, "flags": [*flags], "threads": threads}
    return Entry("PufferLib", "pufferlib", "with_pufferlib.py", setup)


BRAX = Entry("Brax", "brax", "with_brax.py", {})
REJAX = Entry("rejax", "rejax", "with_rejax.py", {})
SBX = Entry("SBX", "sbx", "with_sb3.py", {"envs": "own", "threads": 1, "jax": True})
RLLIB = Entry("RLlib", "rllib", "with_rllib.py", {"runners": 0, "threads": 2})
CONTRIB = "sb3-contrib"
RACES: dict[str, tuple[Work, list[Entry]]] = {
    "trpo-CartPole": (
        Work("16 x 128, 10 critic passes", "trpo", "CartPole-v1", 16, 128, 10, 128, 475),
        [shoal(), sb3(CONTRIB), sb3(CONTRIB, "envpool", env_threads=1)],
    ),
    "trpo-Hopper": (
        Work("8 x 256, 10 critic passes", "trpo", "Hopper-v5", 8, 256, 10, 128, 300),
        [shoal(), sb3(CONTRIB), sb3(CONTRIB, "envpool")],
    ),
    "trpo-Pong": (
        Work("8 x 128, subsampled by 5", "trpo", "Pong-v5", 8, 128, 3, 128, stride=5),
        [shoal(), sb3(CONTRIB), sb3(CONTRIB, "envpool")],
    ),
    "trpo-Pong-whole": (
        Work("8 x 32, no subsample", "trpo", "Pong-v5", 8, 32, 3, 128),
        [shoal(), sb3(CONTRIB)],
    ),
    "ppo-CartPole": (
        Work("16 x 128, 4 epochs of 512", "ppo", "CartPole-v1", 16, 128, 4, 512, 475),
        [shoal(), REJAX, SBX, RLLIB],
    ),
    "ppo-Pong": (
        Work("8 x 128, 4 epochs of 256", "ppo", "Pong-v5", 8, 128, 4, 256),
        [shoal(), sb3("SB3"), sb3("SB3", "envpool"), RLLIB],
    ),
    "ppo-Hopper": (
        Work("8 x 256, 10 epochs of 64", "ppo", "Hopper-v5", 8, 256, 10, 64),
        [shoal(), sb3("SB3"), SBX],
    ),
    "a2c-Pong": (
        Work("16 x 5", "a2c", "Pong-v5", 16, 5, 1, 80),
        [shoal(), sb3("SB3")],
    ),
}
