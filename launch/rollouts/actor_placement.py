"""Choosing each actor's environments, cores and device, from the machine and the shapes alone."""

import itertools
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh

from ...agents import AgentState
from ...envs import HostEnv, InputError, is_image
from ..machine.cores import share_of, usable_threads
from ..mesh import cpu_devices
from .actor_config import ActorConfig

_MOST_PARAMETERS_FOR_A_CPU = 500_000
"""Up to about here, a CPU has acted before a GPU's kernels and transfers could be launched."""
_FEWEST_STEPS = 128
"""Of an actor's rollout. With fewer, starting the rollout takes much of its time."""
_ACTORS_FOR_A_GPU = 2


class ActorPlace(NamedTuple):
    device: Any
    """Where it runs the policy."""
    envs: slice
    """Among those of this process."""
    threads: int
    """That its simulator may use."""
    cpus: list[int]
    """To which it and its simulator are confined."""


def place_actors(
    config: ActorConfig, mesh: Mesh, env: HostEnv, state: AgentState, num_envs: int
) -> list[ActorPlace]:
    """This process's actors, for its `num_envs` environments. Each learner has equally many."""
    learners = len(mesh.local_devices)
    devices, envs = _acting_devices(config, mesh, env, state), num_envs // learners
    each, on_cpu = config.count // learners, devices[0].platform == "cpu"
    if not each:
        steps = envs * state.hyperparameters.rollout_length
        wanted = usable_threads() // learners if on_cpu else _ACTORS_FOR_A_GPU
        each = max(min(wanted, envs, steps // _FEWEST_STEPS), 1) if env.traceable else 1
    count = each * learners
    edges = [-(-index * envs // each) for index in range(count + 1)]
    return [
        ActorPlace(
            devices[index * len(devices) // count],
            slice(first, end),
            max(usable_threads() // count, 1),
            share_of(index, count),
        )
        for index, (first, end) in enumerate(itertools.pairwise(edges))
    ]


def _acting_devices(config: ActorConfig, mesh: Mesh, env: HostEnv, state: AgentState) -> list[Any]:
    learners = mesh.local_devices
    if config.device == "cpu":
        return cpu_devices("actors.device=cpu")
    if config.device == "spare":
        if spare := [device for device in jax.local_devices() if device not in learners]:
            return spare
        raise InputError(
            f"actors.device=spare, but the learner uses all {len(learners)} of JAX's devices. "
            "With several GPUs lower --devices; otherwise use --actors.device=cpu."
        )
    if config.device == "auto" and learners[0].platform != "cpu" and _suits_a_cpu(env, state):
        return cpu_devices("a small network acts on the CPU")
    return learners


def _suits_a_cpu(env: HostEnv, state: AgentState) -> bool:
    platforms = jax.config.values["jax_platforms"]
    size = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    has_images = any(map(is_image, jax.tree.leaves(env.observation_space)))
    small = size <= _MOST_PARAMETERS_FOR_A_CPU and not has_images
    return small and (not platforms or "cpu" in platforms)
