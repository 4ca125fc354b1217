import contextlib
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from running import QUICK, assert_same_run, rows_of, untimed
from threadpoolctl import threadpool_info

from shoal.agents import ALGORITHMS, NetworkConfig, trpo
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


@pytest.mark.parametrize(("runs", "cpus"), [(4, [[0], [0], [1], [1]]), (3, [[0, 1]] * 3)])
def test_more_actors_than_cores_are_pinned_if_every_core_gets_as_many(machine, runs, cpus):
    machine(2)
    layout = Layout(make_mesh(1), population=runs)
    places = place_actors(ActorConfig(), layout, VECTORS, shapes(VECTORS), 8, runs)
    assert [place.cpus for place in places] == cpus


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


@pytest.mark.parametrize(
    ("env", "gpus", "num_envs", "sizes", "threads"),
    [
        (FRAMES, 1, 16, [8, 8], 8),
        (FRAMES, 2, 16, [4] * 4, 4),
        (FRAMES, 1, 8, [8], 8),  # With a core for each environment, halves would step no sooner.
        (VECTORS, 1, 64, [64], 8),
    ],
)
def test_actors_that_wait_for_one_gpu_take_turns_on_its_cores(
    machine, env, gpus, num_envs, sizes, threads
):
    machine(8)
    devices = [SimpleNamespace(platform="gpu", id=index) for index in range(gpus)]
    mesh = SimpleNamespace(local_devices=devices, devices=devices, size=gpus)
    layout = SimpleNamespace(mesh=mesh, platform="gpu", population=None)
    places = place_actors(ActorConfig(device="learner"), layout, env, shapes(env), num_envs)
    assert [place.envs.stop - place.envs.start for place in places] == sizes
    for place in places:
        first = place.device.id * threads
        assert place.device.id == place.envs.start * gpus // num_envs
        assert (place.threads, place.cpus) == (threads, [*range(first, first + threads)])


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
    cpu_threads._devices.cache_clear()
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
    mesh = make_mesh(experiment.config.least_devices)
    assert (experiment.quickest_mesh(mesh) is not mesh) == one_thread


@pytest.mark.parametrize(
    ("settings", "by_cores"),
    [
        ({}, {1: 1, 2: 2, 3: 1, 6: 2, 8: 8, 64: 8}),
        ({"agent": "ppo", "agent.minibatches": 8}, {2: 1, 64: 1}),
        ({"agent": "ppo", "agent.minibatches": 2}, {2: 2, 64: 4}),
        ({"env": "Hopper-v5"}, {8: 1}),
        ({"env": "Hopper-v5", "network.hidden": "256,256"}, {2: 2, 16: 8}),
        ({"env": "Hopper-v5", "adapt": "reward"}, {8: 1}),
        ({"devices": 1}, {8: 1}),
        ({"actors.count": 1}, {8: 1}),
        ({"agent": "ppo", "agent.minibatches": 1, "schedule": "pipelined"}, {8: 1}),
        ({"agent": "dqn", "agent.batch_size": 1024}, {8: 1}),
    ],
)
def test_a_large_update_is_split_among_cores_that_it_keeps_busy(settings, by_cores):
    batch = {"env": "Pong-v5", "env.num_envs": 16, "agent.rollout_length": 64}
    experiment = Experiment.build(resolve(batch | settings))
    assert {count: experiment.chosen_shards(count) for count in by_cores} == by_cores


def test_a_users_agent_is_not_split_unasked(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "OWN", ALGORITHMS["trpo"], raising=False)
    experiment = Experiment.build(resolve({"env": "Pong-v5", "agent": f"{__name__}:OWN"}))
    assert experiment.chosen_shards(8) == 1


@contextlib.contextmanager
def every_core_busy():
    spin = [sys.executable, "-c", "while True: pass"]
    with contextlib.ExitStack() as running:
        for _ in range(min(cores.available_cores(), 4)):
            running.callback(running.enter_context(subprocess.Popen(spin)).kill)
        yield


@pytest.mark.skipif(cores.usable_threads() % 2, reason="needs an even number of cores")
def test_a_split_run_equals_a_whole_one_and_repeats_bit_for_bit_under_load(tmp_path):
    settings = QUICK | {"env": "Pong-v5", "preset": "Pong", "env.frame_size": 24, "steps": 700}
    settings |= {"env.num_envs": 2, "agent.rollout_length": 128, "network.torso": "mlp"}
    whole = train(**settings, devices=1, out=tmp_path / "whole").folder
    split = train(**settings, out=tmp_path / "split").folder
    with every_core_busy():
        again = train(**settings, out=tmp_path / "again").folder
    (launch,) = json.loads((split / "run.json").read_text())["launches"]
    assert launch["devices"] == ["cpu", "cpu"]
    assert_same_run(split, again, 0)
    for row, twin in zip(untimed(rows_of(whole)), rows_of(split), strict=True):
        numbers = (np.array([each[key] for key in row], float) for each in (row, twin))
        np.testing.assert_allclose(*numbers, 1e-3, 1e-5)
