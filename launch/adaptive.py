"""Rules that change TRPO's batch as it learns."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from ..envs import Setting

_MOST_CHANGE = 1.25  # Of the batch in one decision of the noise rule, whose estimate swings.


@dataclass(frozen=True)
class AdaptConfig:
    """Batches are in steps, over all environments. `reward` is kvfrans/parallel-trpo's rule."""

    rule: Annotated[
        Literal["none", "reward", "noise"], Setting("trpo: what changes the batch in training.")
    ] = "none"
    every: Annotated[int, Setting("Updates between changes.", 1)] = 10
    smallest: Annotated[int, Setting("The least steps in a batch.", 1)] = 1200
    largest: Annotated[int, Setting("The most.", 1)] = 20_000
    margin: Annotated[float, Setting("reward: the share by which a return must rise.", 0)] = 0.0
    step: Annotated[int, Setting("reward: steps that a change adds or takes.", 0)] = 300
    kl_step: Annotated[float, Setting("reward: the same for max KL.", 0)] = 0.0005
    min_kl: Annotated[float, Setting("reward: its floor; agent.max_kl is its top.", above=0)] = 1e-3
    share: Annotated[float, Setting("noise: the batch over the noise scale.", above=0)] = 0.25


class Pace(NamedTuple):
    """What a rule has chosen, and what it remembers."""

    batch: float
    max_kl: float
    total: float = 0.0
    """Of the returns since the last decision."""
    episodes: int = 0
    last_mean: float | None = None

    @staticmethod
    def first(config: AdaptConfig, batch: int, max_kl: float) -> "Pace":
        return Pace(min(max(batch, config.smallest), config.largest), max_kl)

    def length(self, num_envs: int) -> int:
        return max(round(self.batch / num_envs), 1)

    def seeing(self, returns: np.ndarray) -> "Pace":
        total, episodes = self.total + float(returns.sum()), self.episodes + len(returns)
        return self._replace(total=total, episodes=episodes)


def decide(config: AdaptConfig, pace: Pace, top_kl: float, noise_scale: float | None) -> Pace:
    """The pace of the next `config.every` updates."""
    if config.rule == "noise":
        # No scale means that no signal stands out of the noise.
        wanted = config.share * noise_scale if noise_scale else np.inf
        batch = min(max(wanted, pace.batch / _MOST_CHANGE), pace.batch * _MOST_CHANGE)
        return Pace(min(max(batch, config.smallest), config.largest), pace.max_kl)
    if not pace.episodes:
        return pace
    mean, last = pace.total / pace.episodes, pace.last_mean
    sign = 0 if last is None else 1 if mean > last + config.margin * abs(last) else -1
    batch = min(max(pace.batch - sign * config.step, config.smallest), config.largest)
    max_kl = min(max(pace.max_kl + sign * config.kl_step, config.min_kl), top_kl)
    return Pace(batch, max_kl, last_mean=mean)
