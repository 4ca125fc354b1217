from .checking import Checker
from .errors import ERROR_PREFIX, InputError, RunError, describe, nearest, require_finite, warn_once
from .hangs import HangDetector
from .imports import Passed, as_recorded, import_path, imported, is_local, was_passed
from .info import INFO_PREFIX, SUCCESS
from .interface import DeviceEnv, Env, EnvBatch, EnvConfig, HostEnv, TimeStep, Wrappers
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
    settings_of_env,
)
from .settings import Setting
from .spaces import (
    ACTION_MASK,
    Actions,
    Box,
    Composite,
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
    "INFO_PREFIX",
    "SUCCESS",
    "THREAD_LIMITS",
    "Actions",
    "Box",
    "Checker",
    "Composite",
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
    "Passed",
    "RunError",
    "Setting",
    "Space",
    "TimeStep",
    "Trajectory",
    "Wrappers",
    "as_env_action",
    "as_numbers",
    "as_recorded",
    "describe",
    "die_with_parent",
    "find_env",
    "from_zero",
    "import_path",
    "imported",
    "is_image",
    "is_key",
    "is_local",
    "make_env",
    "map_parts",
    "nearest",
    "observation_bytes",
    "other_processes_find",
    "require_finite",
    "runnable_env_names",
    "settings_of_env",
    "survive_closed_output",
    "warn_once",
    "was_passed",
    "with_episode_boundaries",
]
