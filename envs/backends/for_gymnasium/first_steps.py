"""Trying one instance for a few steps, which shows most mistakes and how it is best run."""

import contextlib
import copy
import functools
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import optree
from gymnasium.utils import seeding
from gymnasium.wrappers import RecordEpisodeStatistics

from ...interface import EnvBatch, EnvConfig, HostEnv
from ...spaces import Actions, Box, Composite, Observations, action_mask_in, option_counts
from ..adapting.objects import serialised
from ..adapting.vector_batch import VectorBatch
from ..adapting.vector_info import VectorInfo
from .global_generators import WithOwnGenerators, seed_global_generators
from .objects import layers
from .share import Build, in_this_process
from .users_code import modules_of

_STEPS = 8
_NOT_STATE = ("env", "_np_random", "_np_random_seed")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class StepTime(NamedTuple):
    seconds: float
    cpu_seconds: float

    @property
    def waits(self) -> bool:
        """Whether it mostly leaves its core free, as for a server's answer."""
        return self.cpu_seconds < self.seconds / 2


class Sample(gymnasium.Wrapper):
    """Records the observations of the instance that is tried, and its steps' times."""

    def __init__(self, build: Build) -> None:
        super().__init__(build())
        self.observations: list[Any] = []
        """Before batching has given them their space's type."""
        self.times: list[StepTime] = []

    def reset(self, **options: Any) -> Any:
        return self._recorded(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        start, cpu_start = time.perf_counter(), time.thread_time()
        result = self.env.step(action)
        self.times.append(StepTime(time.perf_counter() - start, time.thread_time() - cpu_start))
        return self._recorded(result)

    def _recorded(self, result: Any) -> Any:
        self.observations.append(copy.deepcopy(result[0]))
        return result


def try_steps(batch: EnvBatch, spaces: tuple[Observations, Actions]) -> Any:
    """Reset a batch and step it, with the same action in every environment."""
    seen = [observation := batch.reset()]
    count = len(optree.tree_leaves(observation)[0])
    for _ in range(_STEPS):
        mask = action_mask_in(*spaces, optree.tree_map(lambda leaf: leaf[:1], observation))
        seen.append(step := batch.step(_mild_action(spaces[1], mask).repeat(count, 0)))
        observation = step.observation
    return seen


def steps_of_copies(
    name: str, spaces: tuple[Observations, Actions], build: Build, count: int
) -> tuple[list[list[bytes]], set[str]]:
    """The first steps of each of so many instances with one seed, and their classes' modules."""
    builds = [functools.partial(WithOwnGenerators, build, 0)] * count
    with contextlib.closing(in_this_process(builds)) as vector:
        env, numbers = HostEnv(name, *spaces, lambda *_: batch), VectorInfo(EnvConfig(name), count)
        batch = VectorBatch(env, vector, numbers, [0] * count)
        arrays = optree.tree_leaves(try_steps(batch, spaces))
        steps = [[array[index].tobytes() for array in arrays] for index in range(count)]
        return steps, modules_of(vector.envs[0])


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
        try_steps(batch, spaces)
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
