from .checking import Checker
from .errors import ERROR_PREFIX, InputError, RunError, describe, require_finite, warn_once
from .hangs import HangDetector
from .interface import DeviceEnv, Env, EnvBatch, EnvConfig, HostEnv, TimeStep
from .jax_env import JaxEnv, with_episode_boundaries
from .processes import THREAD_LIMITS, die_with_parent, survive_closed_output
from .random_keys import as_numbers, is_key
from .registry import (
    ATARI_SETTINGS,
    BACKENDS,
    DEVICE_BACKENDS,
    find_env,
    make_env,
    other_processes_find,
    runnable_env_names,
)
from .settings import Setting
from .spaces import (
    ACTION_MASK,
    Box,
    Discrete,
    MultiDiscrete,
    Observations,
    Space,
    as_env_action,
    from_zero,
    is_image,
    map_parts,
    observation_bytes,
)
from .trajectory import Trajectory

__all__ = [
    "ACTION_MASK",
    "ATARI_SETTINGS",
    "BACKENDS",
    "DEVICE_BACKENDS",
    "ERROR_PREFIX",
    "THREAD_LIMITS",
    "Box",
    "Checker",
    "DeviceEnv",
    "Discrete",
    "Env",
    "EnvBatch",
    "EnvConfig",
    "HangDetector",
    "HostEnv",
    "InputError",
    "JaxEnv",
    "MultiDiscrete",
    "Observations",
    "RunError",
    "Setting",
    "Space",
    "TimeStep",
    "Trajectory",
    "as_env_action",
    "as_numbers",
    "describe",
    "die_with_parent",
    "find_env",
    "from_zero",
    "is_image",
    "is_key",
    "make_env",
    "map_parts",
    "observation_bytes",
    "other_processes_find",
    "require_finite",
    "runnable_env_names",
    "survive_closed_output",
    "warn_once",
    "with_episode_boundaries",
]
