"""Time TRPO on two pinned processes against one, and against spreading the rollouts alone."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import metrics, save, steady_speed

from shoal.launch.cluster.addresses import LOOPBACK, free_address
from shoal.launch.cores import physical_cores

WORK = {
    "Pong": {"env": "Pong-v5", "steps": 16 * 128 * 8},
    "large network": {
        "env": "CartPole-v1",
        "network.hidden": "1024,1024",
        "env.num_envs": 32,
        "agent.cg_tolerance": 0,
        "preset": "cluster",
        "steps": 32 * 128 * 4,
    },
}
# name -> (processes, whether rank 0 makes the whole update)
DESIGNS = {"one": (1, False), "two": (2, False), "rollouts only": (2, True)}


def with_one_learner(make: Any, *arguments: Any) -> Any:
    """An agent that sends all trajectories to the first shard, and its result back."""
    import jax

    from shoal.envs import Trajectory

    agent = make(*arguments)

    def update(state: Any, trajectory: Trajectory, key: Any, axis_name: str) -> Any:
        fields = zip(Trajectory.env_axes(), trajectory, strict=True)
        whole = Trajectory(
            *(jax.lax.all_gather(f, axis_name, axis=a, tiled=True) for a, f in fields)
        )
        learn = functools.partial(agent.update, state, whole, key)
        nothing = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(learn))
        first = jax.lax.axis_index(axis_name) == 0
        return jax.lax.psum(jax.lax.cond(first, learn, lambda: nothing), axis_name)

    return agent._replace(update=update)


def be_rank(one_learner: bool, settings: dict[str, Any]) -> None:
    from shoal.agents import ALGORITHMS
    from shoal.experiments import train

    if one_learner:
        trpo = ALGORITHMS["trpo"]
        ALGORITHMS["trpo"] = trpo._replace(make=functools.partial(with_one_learner, trpo.make))
    train(quiet=True, **settings)


def measure(work: dict[str, Any], size: int, one_learner: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as run:
        settings = work | {"out": run, "eval.every": 0, "processes": size}
        settings["coordinator"] = str(free_address(LOOPBACK))
        orders = [json.dumps([one_learner, settings | {"rank": rank}]) for rank in range(size)]
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, f"--as-rank={order}"],
                stdout=subprocess.DEVNULL,
                preexec_fn=functools.partial(os.sched_setaffinity, 0, [core]),
            )
            for order, core in zip(orders, physical_cores(), strict=False)
        ]
        if [rank.wait() for rank in ranks] != [0] * size:
            sys.exit(f"{settings} failed")
        rows = metrics(Path(run))
    update = statistics.mean(row["update_seconds"] for row in rows[1:])
    return {"steps_per_second": steady_speed(rows), "updates_per_second": 1 / update}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/processes.json"))
    parser.add_argument("--as-rank", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        return be_rank(*options.as_rank)
    results = {name: [] for name in options.work}
    for name, rounds in results.items():
        for _ in range(options.repeats):
            rounds.append({design: measure(WORK[name], *how) for design, how in DESIGNS.items()})
            save(options.out, results)
        for key in ("steps_per_second", "updates_per_second"):
            print(f"{name}, {key}: {statistics.median(r['one'][key] for r in rounds):,.2f} on one")
            for design in ("two", "rollouts only"):
                ratios = sorted(round(r[design][key] / r["one"][key], 2) for r in rounds)
                print(f"  {design}: {statistics.median(ratios):.2f}x of {ratios}", flush=True)


if __name__ == "__main__":
    main()
