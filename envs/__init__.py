"""gymnax, envpool and Gymnasium behind one interface, and the types that describe experience.

Importing this package imports neither JAX nor a back end, so environment workers start quickly.
"""

from .errors import InputError, RunError
from .interface import DeviceEnv, EnvConfig, HostEnv, TimeStep
from .registry import make_env
from .settings import Setting
from .spaces import Box, Discrete, MultiDiscrete
from .trajectory import Trajectory

__all__ = [
    "Box",
    "DeviceEnv",
    "Discrete",
    "EnvConfig",
    "HostEnv",
    "InputError",
    "MultiDiscrete",
    "RunError",
    "Setting",
    "TimeStep",
    "Trajectory",
    "make_env",
]
