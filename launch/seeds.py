"""Every random stream of a run, derived from its seed. None depends on devices or on history."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    """What the numbers are for. The values are part of what makes a run repeatable."""

    PARAMETERS = 0
    TRAINING = 1
    VALIDATION = 2
    TEST = 3


def key_for(seed: int, stream: Stream, *position: int) -> np.ndarray:
    """A raw JAX key for a position in a stream."""
    return np.random.SeedSequence(seed, spawn_key=(0, stream, *position)).generate_state(2)


def env_seeds(seed: int, stream: Stream, generation: int, num_envs: int) -> np.ndarray:
    """A 31-bit seed for each global environment index.

    They are hashed, as `seed + index` would have neighbouring seeds share environments.
    `generation` sets environments that are opened later apart from the earlier ones.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(1, stream, generation))
    return (sequence.generate_state(num_envs) >> 1).astype(np.int32)
