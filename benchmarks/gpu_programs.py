"""The programs that `train` and `sweep` run, compiled for H100s that are only described."""

import functools
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

from shoal.configs import resolve
from shoal.experiments.experiment import Experiment
from shoal.launch import Layout, make_mesh, root_key
from shoal.launch.cluster import Group
from shoal.launch.hogwild import worker
from shoal.launch.mesh import AXIS
from shoal.launch.rollouts import StepPolicy, first_carry
from shoal.launch.rollouts.records import rollout_shapes
from shoal.launch.runner import MeshRunner

KIB, MIB = 2**10, 2**20
# An H100 SXM5 with 80 GB, in the terms of XLA's GpuDeviceInfoProto.
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 80_995 * MIB,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * MIB,
    "shared_memory_per_core": 228 * KIB,
    "shared_memory_per_block": 48 * KIB,
    "shared_memory_per_block_optin": 227 * KIB,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{major: 9}",
}
TARGET = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version {{major: 13}}
dnn_version_info {{major: 9 minor: 12}}
gpu_device_info {{{" ".join(f"{name}: {value}" for name, value in H100.items())}}}
"""


def h100s(count: int) -> Mesh:
    node = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x8")
    return Mesh(np.array(node.devices[:count]), (AXIS,))


def compiled(settings: dict[str, Any], gpus: int, runs: int | None) -> dict[str, Any]:
    """By name. With `runs`, they are those of a sweep's population."""
    experiment, mesh = Experiment.build(resolve(settings)), h100s(gpus)
    config = experiment.config
    if not experiment.hosted:
        return _of_a_runner(experiment, Layout(mesh, runs))
    one_gpu = Layout(h100s(1))
    programs = {"act": _acting(experiment, one_gpu, config.env.num_envs // gpus)}
    if config.schedule == "hogwild":
        return programs | _of_a_worker(experiment, one_gpu)
    return programs | _of_a_runner(experiment, Layout(mesh, runs))


def _of_a_runner(experiment: Experiment, layout: Layout) -> dict[str, Any]:
    # A described GPU has no memory to measure, so a replay buffer is taken to fit it.
    setup = experiment.setup(make_mesh(1), Group(), lambda: False, print)
    programs = MeshRunner(setup, layout).programs
    return {name: program.result() for name, program in programs.items()}


def _acting(experiment: Experiment, layout: Layout, rows: int) -> Any:
    space, state = experiment.env.observation_space, experiment.state_shapes().for_acting()
    observation = jax.tree.map(lambda part: np.zeros((rows, *part.shape), part.dtype), space)
    carry, valid = first_carry(experiment.agent, rows), np.ones(rows, bool)
    arguments = layout.like((state, np.zeros(4, np.uint32), carry, observation, valid))
    return StepPolicy(experiment.agent).trace(*arguments).lower().compile()


def _of_a_worker(experiment: Experiment, layout: Layout) -> dict[str, Any]:
    """As with `--hogwild.device=gpu`."""
    (config, agent, env), state = experiment, experiment.state_shapes()._replace(optimizer=None)
    sizes = config.agent.rollout_length, config.env.num_envs
    trajectory = rollout_shapes(agent, state, env.observation_space, *sizes).trajectory
    inputs = state, trajectory, np.zeros(config.env.num_envs, np.float32), root_key(0)
    # A worker's default device is its GPU. Here the mesh has to say so.
    with jax.sharding.use_abstract_mesh(layout.mesh.abstract_mesh):
        prepare = jax.jit(functools.partial(worker.prepare, agent)).lower(*layout.like(inputs))
        gradient = jax.jit(functools.partial(worker.gradient_and_control, agent.phases))
        gradient = gradient.lower(*layout.like((state, prepare.out_info[1], np.int32(0))))
    return {"prepare": prepare.compile(), "gradient": gradient.compile()}
