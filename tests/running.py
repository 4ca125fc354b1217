"""Driving a runner by hand, and the `shoal` command as a process."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from batches import NETWORK

from shoal.agents import ALGORITHMS
from shoal.envs import EnvConfig, make_env
from shoal.experiments.runs import checkpoints
from shoal.launch import Layout, make_mesh
from shoal.launch.cluster import Group
from shoal.launch.counters import Count
from shoal.launch.mesh import replicate
from shoal.launch.profiling import Stopwatch
from shoal.launch.rollouts.actor_config import ActorConfig
from shoal.launch.runner import Changes, MeshRunner, Setup, SpanRequest

# Tests share these sizes, so that they share compiled programs too.
SMALL = {
    "env.num_envs": 4,
    "agent.rollout_length": 16,
    "agent.critic_epochs": 2,
    "network.hidden": "8",
    "eval.every": 0,
    "eval.episodes": 4,
}
SMALL_FLAGS = [f"--{key}={value}" for key, value in SMALL.items()]
# A2C compiles in a fraction of TRPO's time.
QUICK = {key: SMALL[key] for key in SMALL if "critic" not in key}
QUICK |= {"agent": "a2c", "log_every": 1, "quiet": True}
SYNC = ActorConfig(lag=0)


class Iteration(NamedTuple):
    state: Any
    update: Any
    profile: dict

    @property
    def diagnostics(self):
        return self.update.diagnostics

    @property
    def counts(self):
        return self.update[:5]


@contextlib.contextmanager
def started(agent, env, h, num_envs=8, steps=10**9, mesh=None, actors=SYNC, group=None):
    """A runner as `train` would make it, and a function that makes one update with it."""
    setup = Setup(agent, env, num_envs, window=3, group=group or Group(), actors=actors)
    runner = MeshRunner(setup, Layout(mesh or make_mesh(1)))

    def iterate(time_phases=False):
        watch = Stopwatch()
        (span,) = runner.advance(SpanRequest(1, [steps], time_phases), watch, lambda: None)
        if span.failure:
            raise span.failure
        state = runner.fetch([0])[0].agent
        return Iteration(state, span.updates[0], watch.finish()) if span.updates else None

    with contextlib.closing(runner):
        (new,) = runner.new_states([0], [Changes()])
        first = new.beginning_with(new.agent)._replace(total_steps=Count.of(steps))
        runner.start([first], [Changes()], lambda: None)
        yield runner, iterate


def learn(
    env_config,
    updates,
    devices=1,
    wrap=lambda agent: agent,
    name="trpo",
    actors=SYNC,
    group=None,
    network=NETWORK,
    time_phases=False,
    **settings,
):
    """Train with a runner, annealing over the updates. Returns the agent and each iteration."""
    env, mesh = make_env(env_config), make_mesh(devices, group.size if group else 1)
    algorithm = ALGORITHMS[name]
    h = algorithm.hyperparameters(**{"rollout_length": 16} | settings)
    agent = wrap(algorithm.make(env.observation_space, env.action_space, h, network))
    with started(agent, env, h, 8, 10**9, mesh, actors, group) as (runner, iterate):
        iterations = []
        for update in range(updates):
            # Resets are not steps, so count updates in their place.
            steps = replicate(Count.of(update * 10**9 // updates), mesh)
            runner.state = runner.state._replace(steps=steps)
            iterations.append(iterate(time_phases))
    return agent, iterations


def play(name, steps, actions=lambda step: 0, seeds=(1, 2), **settings):
    """Step any back end with given actions. Returns first observations and [time, env] steps."""
    env = make_env(EnvConfig(name, **settings))
    rows = []
    if hasattr(env, "open"):
        with contextlib.closing(env.open(list(seeds), 2)) as batch:
            first = batch.reset()
            rows = [batch.step(np.array([actions(step)] * len(seeds))) for step in range(steps)]
    else:
        keys = jax.vmap(jax.random.key)(np.array(seeds))
        state, first = jax.jit(jax.vmap(env.reset))(keys)
        advance = jax.jit(jax.vmap(env.step))
        for step in range(steps):
            state, row = advance(state, np.array([actions(step)] * len(seeds)), keys)
            rows.append(row)
    return np.asarray(first), jax.tree.map(lambda *column: np.array(column), *rows)


@contextlib.contextmanager
def shoal(*arguments, **options):
    """The installed command, in its own process group, run from the folder with the probes."""
    process = subprocess.Popen(
        [Path(sys.executable).with_name("shoal"), *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ,
        text=True,
        start_new_session=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )
    try:
        yield process
    finally:
        process.kill()
        process.communicate(timeout=60)


def wait_until(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rows_of(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def untimed(rows):
    return [{key: value for key, value in row.items() if "second" not in key} for row in rows]


def assert_same_run(folder, other, tolerance):
    for row, twin in zip(*(untimed(rows_of(each)) for each in (folder, other)), strict=True):
        assert row.keys() == twin.keys()
        numbers = (np.array([each[key] for key in row], float) for each in (row, twin))
        np.testing.assert_allclose(*numbers, tolerance, tolerance)
    saved, twin = (checkpoints.load_latest(each / "checkpoints").arrays for each in (folder, other))
    assert saved.keys() == twin.keys()
    for name in saved:
        np.testing.assert_allclose(saved[name], twin[name], tolerance, tolerance, err_msg=name)
