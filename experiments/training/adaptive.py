"""The hook that changes a run's batch, and its trust region, as it learns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...agents import NOISE_SCALE
from ...configs import AdaptConfig, RunConfig
from ...launch.runner import UpdateReport
from ..runs.record import Record
from .hooks import Decision, Hook

# The noise rule's estimate swings, so one decision changes the batch by at most this factor.
_MAX_BATCH_FACTOR = 1.25
_STATE = "adapt"


class Choice(NamedTuple):
    """What a rule has chosen, and what it remembers."""

    batch: float
    trust_region: float
    total: float = 0.0
    """The sum of the episodes' returns since the last decision."""
    episodes: int = 0
    last_mean: float | None = None

    @staticmethod
    def first(config: AdaptConfig, batch: int, trust_region: float) -> "Choice":
        return Choice(min(max(batch, config.smallest), config.largest), trust_region)

    def length(self, num_envs: int) -> int:
        return max(round(self.batch / num_envs), 1)

    def seeing(self, return_sum: float, episodes: int) -> "Choice":
        return self._replace(total=self.total + return_sum, episodes=self.episodes + episodes)


def decide(
    config: AdaptConfig, choice: Choice, largest_region: float, noise_scale: float | None
) -> Choice:
    """The choice for the next `config.every` updates."""
    if config.rule == "noise":
        # No scale means that no signal stands out of the noise.
        wanted = config.share * noise_scale if noise_scale else np.inf
        batch = min(max(wanted, choice.batch / _MAX_BATCH_FACTOR), choice.batch * _MAX_BATCH_FACTOR)
        return Choice(min(max(batch, config.smallest), config.largest), choice.trust_region)
    if not choice.episodes:
        return choice
    mean, last = choice.total / choice.episodes, choice.last_mean
    sign = 0 if last is None else 1 if mean > last + config.margin * abs(last) else -1
    batch = min(max(choice.batch - sign * config.step, config.smallest), config.largest)
    trust_region = min(
        max(choice.trust_region + sign * config.kl_step, config.min_kl), largest_region
    )
    return Choice(batch, trust_region, last_mean=mean)


class AdaptiveBatch(Hook):
    """Its state is the fields of a `Choice`."""

    def __init__(self, config: RunConfig) -> None:
        self._config, self._num_envs = config.adapt, config.env.num_envs
        self._setting = config.algorithm.setting_for("trust_region") or ""
        batch = self._num_envs * config.agent.rollout_length
        self._first = Choice.first(config.adapt, batch, getattr(config.agent, self._setting))

    def updates_until_due(self, record: Record) -> int:
        return self._config.every - record.updates % self._config.every

    def before_span(self, record: Record) -> Decision:
        choice = self._choice(record)
        length = choice.length(self._num_envs)
        changes = {f"agent.{self._setting}": choice.trust_region, "agent.rollout_length": length}
        return Decision(changes, notes={"batch": self._num_envs * length})

    def after_span(self, record: Record, updates: Sequence[UpdateReport]) -> Decision:
        choice = self._choice(record)
        for update in updates:
            choice = choice.seeing(update.return_sum, update.counted)
        if record.updates % self._config.every == 0:
            noise_scale = record.ratio(NOISE_SCALE.name)
            choice = decide(self._config, choice, self._first.trust_region, noise_scale)
        record.hooks[_STATE] = list(choice)
        return Decision()

    def _choice(self, record: Record) -> Choice:
        return Choice(*state) if (state := record.hooks.get(_STATE)) else self._first
