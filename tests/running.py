"""Running a schedule by hand, and the `shoal` command as a process."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from batches import NETWORK

from shoal.agents import ALGORITHMS
from shoal.envs import EnvConfig, make_env
from shoal.launch.mesh import make_mesh, replicate
from shoal.launch.rollouts.actor_config import ActorConfig
from shoal.launch.seeds import Stream, env_seeds, key_for
from shoal.launch.selection import make_schedule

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
SYNC = ActorConfig(lag=0)


def learn(
    env_config,
    updates,
    devices=1,
    wrap=lambda agent: agent,
    name="trpo",
    actors=SYNC,
    processes=1,
    network=NETWORK,
    **settings,
):
    """Train with a schedule. Returns the agent and every iteration."""
    env, mesh = make_env(env_config), make_mesh(devices, processes)
    algorithm = ALGORITHMS[name]
    h = algorithm.hyperparameters(**{"rollout_length": 16} | settings)
    agent = wrap(algorithm.make(env.observation_space, env.action_space, h, network))
    state, iterations = replicate(jax.jit(agent.init)(jax.random.key(0)), mesh), []
    with contextlib.closing(make_schedule(agent, env, mesh, h.rollout_length, actors)) as schedule:
        actors = schedule.start(state, env_seeds(0, Stream.TRAINING, 0, 8))
        for update in range(updates):
            state = state._replace(progress=replicate(np.float32(update / updates), mesh))
            key = key_for(0, Stream.TRAINING, update)
            iterations.append(schedule.iterate(state, actors, key, lambda: False))
            state, actors = iterations[-1][:2]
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
def shoal(*arguments):
    """The installed command, in its own process group, run from the folder with the probes."""
    process = subprocess.Popen(
        [Path(sys.executable).with_name("shoal"), *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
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
