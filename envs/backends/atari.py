"""Atari games through envpool: their lives and scores, and the names that other libraries use."""

import dataclasses
import re
from typing import Any, NamedTuple

import numpy as np

from ..interface import EnvConfig, TimeStep
from ..spaces import Box
from .adapting.vector_rules import VectorRules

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


class _Status(NamedTuple):
    resetting: Any
    lives: Any
    lost_life: Any


class AtariRules:
    """Reports whole, unclipped games, and with `episodic_life` ends an episode at each lost life.

    envpool's own `episodic_life` is not used. After a lost life it plays no-ops whose points it
    drops, and if the game ends during them it starts another without saying so. Here the row that
    follows a lost life is an ordinary step, so its points count. It takes the policy's action, so
    that a policy needs no help to play on elsewhere. Under older rules it pressed FIRE.
    """

    def __init__(self, games: VectorRules, pool_config: Any, config: EnvConfig) -> None:
        self._games, self._episodic_life = games, config.episodic_life
        _, self._lines = frame_lines(config)
        has_fire = pool_config.full_action_space or pool_config.task not in _WITHOUT_FIRE
        forced = _FIRE if pool_config.use_fire_reset and has_fire else _NOOP
        self._restart_action = forced if config.space_rules < 3 else None

    def first(self, observation: Any, info: Any) -> tuple[_Status, Any]:
        resetting, observation = self._games.first(observation[:, :, self._lines], info)
        return _Status(resetting, info["lives"], np.zeros_like(resetting)), observation

    def action(self, status: _Status, action: Any) -> Any:
        if self._restart_action is not None:
            action = status.lost_life * self._restart_action + ~status.lost_life * action
        return self._games.action(status.resetting, action)

    def outcome(self, status: _Status, result: tuple[Any, ...]) -> tuple[_Status, TimeStep]:
        resetting, step = self._games.outcome(status.resetting, result)
        score, lives = result[-1]["reward"], result[-1]["lives"]
        step = step._replace(observation=step.observation[:, :, self._lines], score=score)
        if not self._episodic_life:
            return status._replace(resetting=resetting), step
        valid = step.valid & ~status.lost_life
        # At 0 lives, some games go on for a few frames before they are over.
        lost_life = valid & ~step.finished & (lives > 0) & (lives < status.lives)
        return _Status(resetting, lives, lost_life), step._replace(
            reward=step.reward * valid,
            terminated=valid & step.terminated | lost_life,
            truncated=valid & step.truncated,
            valid=valid,
        )


class AleName(NamedTuple):
    """What one of ALE's names means, such as ALE/Pong-v5 or PongNoFrameskip-v4."""

    game: str
    """envpool's name for it."""
    sticky_actions: float
    frame_skip: int | None
    """None if it is drawn at random. NoFrameskip leaves the usual skip to the preprocessing."""

    @staticmethod
    def parse(name: str) -> "AleName | None":
        if not (match := _ALE_NAME.fullmatch(name)):
            return None
        namespace, game, variant, version = match.groups()
        if bool(namespace) != (version == "5") or (namespace and variant):
            return None
        skip = 3 if (game, variant) == ("SpaceInvaders", "Deterministic") else 4
        sticky = 0.0 if version == "4" else 0.25
        return AleName(f"{game}-v5", sticky, skip if namespace or variant else None)


def named_protocol(name: str) -> AleName | None:
    """Those of ALE's names that no other library could mean."""
    return meant if (meant := AleName.parse(name)) and meant.frame_skip else None


def describe_protocol(config: EnvConfig, pool: Any) -> str:
    """`pool` is envpool's config."""
    size, sticky = config.frame_size, config.sticky_actions
    learner = ["a lost life ends an episode"] * config.episodic_life
    learner += ["rewards are clipped"] * config.clip_rewards
    parts = [
        f"{pool.stack_num} {'cropped ' * config.crop_frames}frames of {size} x {size}",
        f"a skip of {pool.frame_skip}",
        f"sticky actions at {sticky:g}" if sticky else "no sticky actions",
        f"{'all 18' if pool.full_action_space else 'the minimal set of'} actions",
        f"up to {pool.noop_max} no-ops{' and FIRE' * pool.use_fire_reset} at the start",
        *["FIRE after a lost life"] * (config.episodic_life and config.space_rules < 3),
        f"at most {pool.max_episode_steps:,} steps",
    ]
    scores = "Scores are of whole, unclipped games"
    return f"{', '.join(parts)}. {scores}" + f"; in learning, {' and '.join(learner)}" * bool(
        learner
    )
