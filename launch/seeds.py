"""Every random stream of a run, derived from its seed. None depends on devices or on history."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


class Stream(enum.IntEnum):
    """What the numbers are for. The values are part of what makes a run repeatable."""

    PARAMETERS = 0
    TRAINING = 1
    VALIDATION = 2
    TEST = 3
    ENVIRONMENTS = 4
    REPLAY = 5


def root_key(seed: Any) -> Any:
    """The raw JAX key from which a run's other keys follow. `seed` is an integer, or a key."""
    if isinstance(seed, int):  # It may have more bits than JAX's integers.
        return np.array(divmod(seed, 2**32), np.uint32)
    if jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(seed)
    return seed if seed.shape == (2,) else jax.random.PRNGKey(seed)


def seed_of(key: np.ndarray) -> int:
    """The integer that gave this `root_key`."""
    return int(key[0]) << 32 | int(key[1])


def device_key(root: jax.Array, stream: Stream, position: Any = 0) -> jax.Array:
    """In a compiled program, the key for a position in a stream."""
    return jax.random.fold_in(jax.random.fold_in(root, stream.value), position)


def key_for(seed: int, stream: Stream, *position: int) -> np.ndarray:
    """On the host, a raw JAX key for a position in a stream."""
    return np.random.SeedSequence(seed, spawn_key=(0, stream, *position)).generate_state(2)


def env_seeds(seed: int, stream: Stream, generation: int, num_envs: int) -> np.ndarray:
    """A 31-bit seed for each global environment index.

    They are hashed, as `seed + index` would have neighbouring seeds share environments.
    `generation` sets environments that are opened later apart from the earlier ones.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(1, stream, generation))
    return (sequence.generate_state(num_envs) >> 1).astype(np.int32)
