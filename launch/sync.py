"""The synchronous schedule: every device rolls out its environments, then all update together."""

from jax.sharding import Mesh

from ..agents import Agent
from ..envs import DeviceEnv
from ..envs.interface import Env
from .fused import Fused
from .hosted import Hosted
from .schedule import Schedule


def synchronous(agent: Agent, env: Env, mesh: Mesh, length: int) -> Schedule:
    """The schedule for rollouts of `length` steps."""
    if isinstance(env, DeviceEnv):
        return Fused(agent, env, mesh, length)
    return Hosted(agent, env, mesh, length)
