"""Trying one instance for a few steps, which shows most mistakes and how it is best run."""

import copy
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.wrappers import RecordEpisodeStatistics

from ...interface import EnvBatch
from ...spaces import Actions, Box, Composite, Observations, action_mask_in, option_counts
from ..adapting.objects import serialised
from .global_generators import seed_global_generators
from .objects import layers
from .wrappers import CheckedObservations

_STEPS = 8
_NOT_STATE = ("env", "_np_random", "_np_random_seed")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class FirstSteps(NamedTuple):
    seconds: float
    """Of the quickest step: the first ones run cold code, and other work delays any."""
    observations: list[Any]
    """As the environment gave them."""


def try_steps(batch: EnvBatch, env: Any, spaces: tuple[Observations, Actions]) -> FirstSteps:
    """Reset a batch that holds only `env`, and step it."""
    checked = next(layer for layer in layers(env) if isinstance(layer, CheckedObservations))
    observation, seconds = batch.reset(), []
    seen = [copy.deepcopy(checked.latest)]
    for _ in range(_STEPS):
        mask = action_mask_in(*spaces, observation)
        action, start = _mild_action(spaces[1], mask), time.perf_counter()
        step = batch.step(action)
        observation = step.observation
        if step.valid[0]:
            seconds.append(time.perf_counter() - start)
        seen.append(copy.deepcopy(checked.latest))
    return FirstSteps(min(seconds), seen)


def remembers_episodes(
    seeded: EnvBatch, unseeded: EnvBatch, env: gymnasium.Env, spaces: tuple[Observations, Actions]
) -> bool:
    """Whether the same random numbers and actions leave it in another state the second time.

    It then keeps something through a reset, such as its place in a list of levels. Both batches
    hold only `env`, and the first resets it with the seed 0.
    """

    def state_after(batch: EnvBatch) -> list[Any]:
        seed_global_generators(0)
        env.unwrapped.np_random, _ = seeding.np_random(0)
        try_steps(batch, env, spaces)
        # An iterator that cannot be compared may well have moved on.
        return [serialised(v) or (isinstance(v, Iterator) and object()) for v in _attributes(env)]

    # A seed may rewind a list, so the second reset has one only if another generator needs it.
    first = state_after(seeded)
    has_generator = any(isinstance(value, _GENERATORS) for value in _attributes(env))
    return first != state_after(seeded if has_generator else unseeded)


def _attributes(env: gymnasium.Env) -> Iterator[Any]:
    for layer in layers(env):
        if not isinstance(layer, RecordEpisodeStatistics):
            yield from (value for name, value in vars(layer).items() if name not in _NOT_STATE)


def _mild_action(space: Actions, mask: Any) -> np.ndarray:
    """For a batch of one: the middle of a box, or each choice's first option that is allowed."""
    if isinstance(space, Composite):
        halves = (half for half in (space.choices, space.numbers) if half is not None)
        return np.hstack([_mild_action(half, mask) for half in halves])
    if isinstance(space, Box):
        low, high = (np.where(space.bounded, bound, 0) for bound in (space.low, space.high))
        return (low + high)[None] / 2
    sizes = option_counts(space)
    allowed = np.ones(sizes.sum()) if mask is None else mask.ravel() != 0
    return np.array([[choice.argmax() for choice in np.split(allowed, sizes.cumsum()[:-1])]])
