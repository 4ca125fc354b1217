import dataclasses
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from running import QUICK
from threadpoolctl import threadpool_info

from shoal.agents import NetworkConfig, trpo
from shoal.configs import resolve
from shoal.envs import Box, Discrete, HostEnv
from shoal.experiments import train
from shoal.experiments.experiment import Experiment
from shoal.experiments.training.announcement import where_it_acts
from shoal.launch import Layout, cpu_threads, make_mesh
from shoal.launch.machine import cores
from shoal.launch.rollouts import ActorConfig, actor_placement, place_actors

VECTORS = HostEnv("vectors", Box((4,)), Discrete(2), None, traceable=True)
FRAMES = dataclasses.replace(VECTORS, observation_space=Box((4, 42, 42), frames=True))


def shapes(env, length=256, network=None):
    h = trpo.Hyperparameters(rollout_length=length)
    agent = trpo.make(env.observation_space, env.action_space, h, network)
    return jax.eval_shape(agent.init, jax.random.key(0))


@pytest.fixture
def machine(monkeypatch):
    def having(count):
        monkeypatch.setattr(cores, "_allowed", lambda: [*range(count)])
        monkeypatch.setattr(cores, "_read", lambda _: "")

    return having


@pytest.mark.parametrize(
    ("count", "devices", "num_envs", "length", "sizes", "threads"),
    [
        (1, 1, 8, 256, [8], 1),
        (4, 1, 8, 256, [2] * 4, 1),
        (3, 1, 8, 256, [3, 3, 2], 1),
        (6, 2, 8, 256, [2, 1, 1] * 2, 1),
        (16, 1, 8, 256, [1] * 8, 2),
        (16, 1, 64, 4, [32] * 2, 8),
        (1, 2, 8, 256, [4] * 2, 1),
        (3, 1, 16, 16, [8] * 2, 2),
    ],
)
def test_actors_cover_the_environments_and_share_no_core(
    machine, count, devices, num_envs, length, sizes, threads
):
    machine(count)
    layout, state = Layout(make_mesh(devices)), shapes(VECTORS, length)
    places = place_actors(ActorConfig(), layout, VECTORS, state, num_envs)
    envs = [range(num_envs)[place.envs] for place in places]
    assert [len(own) for own in envs] == sizes and [*range(num_envs)] == [
        i for e in envs for i in e
    ]
    assert {place.threads for place in places} == {threads}
    for place in places:  # Each acts on the device that learns from its environments.
        assert place.device == layout.mesh.devices[place.envs.start * devices // num_envs]
    if count % len(places) == 0:
        assert [cpu for place in places for cpu in place.cpus] == [*range(count)]
    assert ("idle" in where_it_acts(places, 0)) == (num_envs < count)


def test_each_run_of_a_population_has_its_own_actors_on_its_own_device(machine):
    machine(6)
    layout = Layout(make_mesh(2), population=4)
    places = place_actors(ActorConfig(), layout, VECTORS, shapes(VECTORS), 8, runs=3)
    assert [(p.run, p.envs.start) for p in places] == [(r, e) for r in range(3) for e in (0, 4)]
    assert [place.device.id for place in places] == [0, 0, 0, 0, 1, 1]


def test_python_environments_have_one_actor_for_a_device(machine):
    machine(16)
    env = dataclasses.replace(VECTORS, traceable=False)
    (place,) = place_actors(ActorConfig(), Layout(make_mesh(1)), env, shapes(env), 8)
    assert (place.threads, place.compiled) == (16, False)


@pytest.mark.parametrize(
    ("env", "hidden", "asked", "expected"),
    [
        (VECTORS, 64, "auto", "cpu"),
        (VECTORS, 64, "learner", "gpu"),
        (VECTORS, 1024, "auto", "gpu"),
        (FRAMES, 8, "auto", "gpu"),
    ],
)
def test_only_a_small_network_acts_on_the_cpu_beside_a_gpu(env, hidden, asked, expected):
    mesh = SimpleNamespace(local_devices=[SimpleNamespace(platform="gpu")])
    state = shapes(env, network=NetworkConfig("mlp", (hidden, hidden)))
    layout = SimpleNamespace(mesh=mesh, platform="gpu")
    devices = actor_placement.acting_devices(ActorConfig(device=asked), layout, env, state)
    assert devices[0].platform == expected


@pytest.mark.parametrize("agent", ["trpo", "a3c"])
def test_a_config_that_acts_on_the_learner_needs_no_actors(agent):
    """Every config that 0.1.0 saved says so."""
    settings = {"env": "CartPole-v1", "agent": agent, "actors.device": "learner"}
    assert resolve(settings).actors.device == "learner"


def test_blas_has_one_thread_while_a_run_trains_and_no_longer(tmp_path):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before, during = threads(), []
    settings = QUICK | {"env": "CartPole-v1", "steps": 10, "out": tmp_path}
    train(**settings, callback=lambda _: during.append(threads()))
    assert during == [{1}] and threads() == before


def xla_threads():
    tasks = Path("/proc/self/task").iterdir()
    return {int(task.name) for task in tasks if "Eigen" in (task / "comm").read_text()}


@pytest.mark.skipif(cores.available_cores() < 2 or sys.platform != "linux", reason="needs pinning")
def test_a_device_of_its_own_has_its_threads_on_its_makers_cores():
    jax.devices()
    cpu_threads._device.cache_clear()
    before, size, last = xla_threads(), os.environ.get("PJRT_NPROC"), cores.cpus_by_core()[-1]
    with cores.on_cores([last]):
        device = cpu_threads.device_on_these_cores()
    ones = jax.device_put(np.ones((300, 300), np.float32), device)
    assert (ones @ ones).devices() == {device} and np.asarray(ones @ ones)[0, 0] == 300
    assert [os.sched_getaffinity(thread) for thread in xla_threads() - before] == [{last}]
    assert os.environ.get("PJRT_NPROC") == size


@pytest.mark.parametrize(
    ("settings", "one_thread"),
    [
        ({}, True),
        ({"env.backend": "envpool"}, True),
        ({"env.backend": "envpool", "schedule": "pipelined"}, False),
        ({"network.hidden": "256,256"}, False),
        ({"env.num_envs": 1024}, False),
        ({"env": "Breakout-MinAtar"}, False),
        ({"devices": 2}, False),
    ],
)
def test_only_a_small_update_gets_one_thread(settings, one_thread):
    small = {"agent": "ppo", "agent.rollout_length": 128, "agent.minibatches": 8}
    experiment = Experiment.build(resolve({"env": "CartPole-v1"} | small | settings, preset="none"))
    mesh = make_mesh(experiment.config.devices)
    assert (experiment.quickest_mesh(mesh) is not mesh) == one_thread
