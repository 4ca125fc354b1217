"""Choosing each actor's environments, cores and device, from the machine and the shapes alone."""

import math
from typing import Any, NamedTuple

import jax

from ...agents import AgentState
from ...envs import Env, HostEnv, InputError, is_image
from ..layout import Layout
from ..machine.cores import equal_shares, usable_threads
from ..mesh import cpu_devices, own_range
from .actor_config import ActorConfig

_MOST_PARAMETERS_FOR_A_CPU = 500_000
"""An estimate: so few take a core about as long as a GPU takes to launch kernels and transfers."""
_FEWEST_STEPS = 128
"""Of an actor's rollout. With fewer, starting the rollout takes much of its time."""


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
    compiled: bool
    """Whether its rollout is one program. That has been run only where the policy is on a CPU."""


def place_actors(
    config: ActorConfig,
    layout: Layout,
    env: Env,
    state: AgentState,
    num_envs: int,
    runs: int = 1,
) -> list[ActorPlace]:
    """This process's actors, for `runs` of `num_envs` environments whose states have these shapes.

    A group is one run of a population, or one device's share of a lone run. It has `envs`
    environments and `each` actors.
    """
    devices, own = acting_devices(config, layout, env, state), slice(0, num_envs)
    groups = runs
    if layout.population is None:
        own, groups = own_range(layout.mesh, num_envs), len(layout.mesh.local_devices)
    envs, each = (own.stop - own.start) * runs // groups, config.count * runs // groups
    pooled = isinstance(env, HostEnv) and env.traceable
    compiled, cores = pooled and devices[0].platform == "cpu", usable_threads()
    if compiled and not each:
        steps = envs * state.hyperparameters.rollout_length
        each = min(cores // groups, envs, steps // _FEWEST_STEPS)
    # While one actor waits for its GPU, another's simulator has all of the group's cores.
    take_turns = pooled and not compiled
    if take_turns and not each and _has_images(env) and envs * groups >= 2 * cores:
        each = min(2, envs)
    each = max(each, 1)
    count, slots = each * groups, each * (layout.population or groups)
    if take_turns:
        core_sets = groups
    elif compiled and count % cores == 0:  # Unpinned, a simulator's every step would change cores.
        core_sets = cores
    else:
        core_sets = count
    threads, shares = math.ceil(cores / core_sets), equal_shares(core_sets)

    def place(index: int) -> ActorPlace:
        run, part = divmod(index, each) if layout.population else (0, index)
        first, end = (own.start + math.ceil(edge * envs / each) for edge in (part, part + 1))
        device = devices[index * len(devices) // slots]
        cpus = shares[index * core_sets // count]
        return ActorPlace(run, slice(first, end), device, threads, cpus, compiled)

    return [place(index) for index in range(count)]


def acting_devices(config: ActorConfig, layout: Layout, env: Env, state: AgentState) -> list[Any]:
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


def is_small_network(env: Env, state: AgentState, most: int, rows: int = 1) -> bool:
    """Whether it reads no images, and its parameters times `rows` are at most so many."""
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    return parameters * rows <= most and not _has_images(env)


def _has_images(env: Env) -> bool:
    return any(map(is_image, jax.tree.leaves(env.observation_space)))


def _suits_a_cpu(env: Env, state: AgentState) -> bool:
    platforms = jax.config.values["jax_platforms"]
    small = is_small_network(env, state, _MOST_PARAMETERS_FOR_A_CPU)
    return small and isinstance(env, HostEnv) and (not platforms or "cpu" in platforms)
