"""Choosing the schedule that suits an environment."""

from collections.abc import Callable

from jax.sharding import Mesh

from ..agents import Agent
from ..envs import DeviceEnv
from ..envs.interface import Env
from .replayed import Replayed
from .rollouts.actor_config import ActorConfig
from .rollouts.stepped_from_host import on_host
from .schedules.device import Fused
from .schedules.host import Hosted
from .schedules.interface import Schedule


def make_schedule(
    agent: Agent,
    env: Env,
    mesh: Mesh,
    length: int,
    actors: ActorConfig,
    arrive: Callable[[], None] = lambda: None,
) -> Schedule:
    """For rollouts of `length` steps: synchronous if `actors.lag` is 0, and otherwise pipelined."""
    if agent.replay is not None:
        return Replayed(agent, on_host(env), mesh, length, actors)
    if isinstance(env, DeviceEnv):
        return Fused(agent, env, mesh, length, actors.lag)
    return Hosted(agent, env, mesh, length, actors, arrive)
