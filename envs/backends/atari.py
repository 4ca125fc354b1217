"""Atari games through envpool: their lives and scores, and the names that other libraries use."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ..interface import EnvConfig, TimeStep
from ..spaces import Box
from .adapting.vector_batch import VectorBatch

_NOOP, _FIRE = 0, 1
# The games in which lives can be lost and whose minimal action set has no FIRE.
_WITHOUT_FIRE = {"asterix", "crazy_climber", "frogger", "kung_fu_master", "lost_luggage"}
_WITHOUT_FIRE |= {"ms_pacman", "pacman", "tutankham"}
_ALE_NAME = re.compile(r"(ALE/)?(\w+?)(NoFrameskip|Deterministic)?-v([045])")
_SCREEN_HEIGHT, _SCREEN_WIDTH, _FIRST_LINE_OF_CROP = 210, 160, 34


def frame_lines(config: EnvConfig) -> tuple[int, slice]:
    """The height to which envpool is to scale the screen, and which of those lines are observed."""
    if not config.crop_frames:
        return config.frame_size, slice(None)
    scale = config.frame_size / _SCREEN_WIDTH
    first = round(scale * _FIRST_LINE_OF_CROP)
    return round(scale * _SCREEN_HEIGHT), slice(first, first + config.frame_size)


def frame_space(scaled: Box, config: EnvConfig, stacked: bool) -> Box:
    """What is observed of envpool's scaled screens."""
    _, lines = frame_lines(config)
    bounds = scaled.low, scaled.high
    low, high = (np.broadcast_to(bound, scaled.shape)[:, lines] for bound in bounds)
    return dataclasses.replace(scaled, shape=low.shape, low=low, high=high, stacked=stacked)


class AtariBatch:
    """Reports whole, unclipped games, and with `episodic_life` ends an episode at each lost life.

    envpool's own `episodic_life` is not used. After a lost life it plays no-ops whose points it
    drops, and if the game ends during them it starts another without saying so. Here the row that
    follows a lost life is an ordinary step that presses FIRE, so its points count.
    """

    def __init__(self, games: VectorBatch, pool_config: Any, config: EnvConfig) -> None:
        self._games, self._episodic_life = games, config.episodic_life
        _, self._lines = frame_lines(config)
        has_fire = pool_config.full_action_space or pool_config.task not in _WITHOUT_FIRE
        self._restart_action = _FIRE if pool_config.use_fire_reset and has_fire else _NOOP

    def reset(self) -> Any:
        observation = self._games.reset()
        self._lives = self._games.info["lives"]
        self._lost_life = np.zeros(len(self._lives), bool)
        return observation[:, :, self._lines]

    def step(self, action: np.ndarray) -> TimeStep:
        step = self._games.step(np.where(self._lost_life, self._restart_action, action))
        step = step._replace(observation=step.observation[:, :, self._lines])
        score, lives = self._games.info["reward"], self._games.info["lives"]
        if not self._episodic_life:
            return step._replace(score=score)
        valid = step.valid & ~self._lost_life
        # At 0 lives, some games go on for a few frames before they are over.
        self._lost_life = valid & ~step.finished & (lives > 0) & (lives < self._lives)
        self._lives = lives
        terminated, truncated = valid & step.terminated | self._lost_life, valid & step.truncated
        reward = step.reward * valid
        return step._replace(
            reward=reward, terminated=terminated, truncated=truncated, valid=valid, score=score
        )

    def render(self) -> Any:
        return self._games.render()

    def close(self) -> None:
        self._games.close()


def matching_flags(name: str, games: Collection[str]) -> str | None:
    """How to ask for the game that ALE calls `name`, such as PongNoFrameskip-v4."""
    match = _ALE_NAME.fullmatch(name)
    if not match or f"{match[2]}-v5" not in games:
        return None
    namespace, game, variant, version = match.groups()
    sticky = "" if version == "4" else " --env.sticky_actions=0.25"
    advice = f"Use --env={game}-v5 --preset=atari{sticky}, which has the usual preprocessing"
    if variant == "NoFrameskip":
        return f"{advice} with its skip of 4. For no skip at all, add --env.kwargs.frame_skip=1."
    if variant or namespace:
        return f"{advice} and the same skip of 4."
    return f"{advice}. Its skip is always 4, where {name} draws it from 2 to 4."
