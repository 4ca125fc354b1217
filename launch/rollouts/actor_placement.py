"""Choosing each actor's environments, cores and device, from the machine and the shapes alone."""

import math
from typing import Any, NamedTuple

import jax

from ...agents import AgentState
from ...envs import HostEnv, InputError, is_image
from ..layout import Layout
from ..machine.cores import share_of, usable_threads
from ..mesh import cpu_devices, own_range
from .actor_config import ActorConfig

_MOST_PARAMETERS_FOR_A_CPU = 500_000
"""Up to about here, a CPU has acted before a GPU's kernels and transfers could be launched."""
_FEWEST_STEPS = 128
"""Of an actor's rollout. With fewer, starting the rollout takes much of its time."""
_ACTORS_FOR_A_GPU = 4
_TAKING_TURNS = 2
"""Actors of a GPU that share their cores, so that one's simulator steps while the other acts."""


class ActorPlace(NamedTuple):
    run: int
    envs: slice
    """Among all of that run's."""
    device: Any
    """Where it runs the policy."""
    threads: int
    """That its simulator may use."""
    cpus: list[int]
    """To which it and its simulator are confined."""


def place_actors(
    config: ActorConfig,
    layout: Layout,
    env: HostEnv,
    state: AgentState,
    num_envs: int,
    runs: int = 1,
) -> list[ActorPlace]:
    """This process's actors, for `runs` of `num_envs` environments whose states have these shapes.

    A group is one run of a population, or one device's share of a lone run. Each has equally many.
    """
    devices, own = acting_devices(config, layout, env, state), slice(0, num_envs)
    groups = runs
    if layout.population is None:
        own, groups = own_range(layout.mesh, num_envs), len(layout.mesh.local_devices)
    envs, each = (own.stop - own.start) * runs // groups, config.count * runs // groups
    on_cpu, cores = devices[0].platform == "cpu", usable_threads()
    if not each and env.traceable:
        wanted = cores if on_cpu else min(_ACTORS_FOR_A_GPU * len(devices), _TAKING_TURNS * cores)
        steps = envs * state.hyperparameters.rollout_length
        each = min(wanted // groups, envs, steps // _FEWEST_STEPS)
    each = max(each, 1)
    count, slots = each * groups, each * (layout.population or groups)
    turns = 1 if on_cpu or not env.traceable else math.gcd(_TAKING_TURNS, count)
    turns = min(int(__import__("os").environ.get("X_SHARE", turns)), count)  # TEMP
    shares = count // turns

    def place(index: int) -> ActorPlace:
        run, part = divmod(index, each) if layout.population else (0, index)
        first, end = (own.start - (-edge * envs // each) for edge in (part, part + 1))
        device, cpus = devices[index * len(devices) // slots], share_of(index // turns, shares)
        return ActorPlace(run, slice(first, end), device, max(cores // shares, 1), cpus)

    return [place(index) for index in range(count)]


def acting_devices(
    config: ActorConfig, layout: Layout, env: HostEnv, state: AgentState
) -> list[Any]:
    """Those among which this process's actors are divided."""
    learners = layout.mesh.local_devices
    if config.device == "cpu":
        return cpu_devices("actors.device=cpu")
    if config.device == "spare":
        if spare := [device for device in jax.local_devices() if device not in learners]:
            return spare
        raise InputError(
            f"actors.device=spare, but the learner uses all {len(learners)} of JAX's devices. "
            "With several GPUs lower --devices; otherwise use --actors.device=cpu."
        )
    if config.device == "auto" and layout.platform != "cpu" and _suits_a_cpu(env, state):
        return cpu_devices("a small network acts on the CPU")
    return learners


def _suits_a_cpu(env: HostEnv, state: AgentState) -> bool:
    platforms = jax.config.values["jax_platforms"]
    size = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    has_images = any(map(is_image, jax.tree.leaves(env.observation_space)))
    small = size <= _MOST_PARAMETERS_FOR_A_CPU and not has_images
    return small and (not platforms or "cpu" in platforms)
