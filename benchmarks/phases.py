"""Check a run's profile: how much of the wall time it accounts for, and what it costs."""

import argparse
import contextlib
import json
import statistics
import timeit
from pathlib import Path
from typing import Any

import jax
import numpy as np
from harness import save, trained

from shoal.configs import resolve
from shoal.experiments import ledger
from shoal.experiments.experiment import Experiment
from shoal.experiments.runs.snapshot import Record
from shoal.launch.mesh import make_mesh, replicate
from shoal.launch.profiling.stopwatch import Stopwatch
from shoal.launch.rollouts.actor_pool import ActorPool
from shoal.launch.rollouts.stepped_from_host import on_host
from shoal.launch.schedules.interface import Learn, timed
from shoal.launch.stages import ALL

RUNS = {
    "TRPO CartPole": {"env": "CartPole-v1"},
    "TRPO Hopper": {"env": "Hopper-v5", "steps": "60k"},
    "TRPO Hopper, 2 processes": {"env": "Hopper-v5", "steps": "60k", "processes": 2},
    "TRPO Pong, 2 devices": {"env": "Pong-v5", "steps": "16k", "devices": 2},
    "PPO Hopper, pipelined": {
        "env": "Hopper-v5",
        "steps": "60k",
        "agent": "ppo",
        "schedule": "pipelined",
    },
    "A3C Pong, 2 workers": {"env": "Pong-v5", "steps": "20k", "agent": "a3c", "workers": 2},
}
SWITCHES_PER_STEP, SWITCHES_PER_UPDATE = 3, 20


def staging_seconds(settings: dict[str, Any]) -> float:
    """What an update loses by being able to stop early, as a median of alternating runs."""
    config, agent, env = experiment = Experiment.build(resolve(settings | {"devices": 1}))
    mesh, key = make_mesh(1), np.zeros(2, np.uint32)
    state = replicate(experiment.initial_state(), mesh)
    pool = ActorPool(agent, on_host(env), mesh, config.agent.rollout_length, config.acting)
    with contextlib.closing(pool):
        pool.open(state, np.arange(config.env.num_envs))
        order = pool.order(state, key, lambda: False)
        batch, _ = pool.join(pool.receive(order, lambda: False, Stopwatch()))
    plain, staged = jax.jit(agent.update), jax.jit(Learn(agent), static_argnums=4)

    def pair() -> float:
        return timed(staged, state, batch, key, ALL, None)[1] - timed(plain, state, batch, key)[1]

    pair()
    return statistics.median(pair() for _ in range(5 if "Pong" in config.env.name else 60))


def bookkeeping_seconds(steps: int, row: dict[str, Any]) -> float:
    """The stopwatches' switches in an update, and adding up and writing the phases."""
    phases = {key: value for key, value in row.items() if key.startswith(ledger.PHASE_PREFIX)}
    watch, record = Stopwatch(), Record(profile=phases)

    def once() -> None:
        for _ in range(SWITCHES_PER_STEP * steps + SWITCHES_PER_UPDATE):
            watch.switch("phase")
        for _ in range(3):
            watch.add(phases)
        json.dumps(ledger.spend(record, watch.drain()).profile)

    return timeit.timeit(once, number=200) / 200


def measure(settings: dict[str, Any]) -> dict[str, float]:
    rows, config = trained(settings), resolve(settings | {"devices": 1})
    wall, updates = (rows[-1][key] - rows[0][key] for key in ("seconds", "update"))
    phases = sum(v for row in rows[1:] for key, v in row.items() if key.startswith("seconds/"))
    cost = bookkeeping_seconds(config.agent.rollout_length, rows[-1])
    if config.schedule != "hogwild":
        cost += staging_seconds(settings)
    return {
        "phases over wall time": phases / wall,
        "always-on cost": cost / (max(config.workers, 1) * wall / updates),
        "one pass, in updates": rows[0].get("seconds/profiling", 0) / (wall / updates),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--out", type=Path, default=Path("runs/phases.json"))
    options, results = parser.parse_args(), {}
    for name in options.runs:
        results[name] = measure(RUNS[name])
        print(name, {key: round(value, 4) for key, value in results[name].items()}, flush=True)
        save(options.out, results)


if __name__ == "__main__":
    main()
