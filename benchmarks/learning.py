"""Train the shipped presets from a cold start, and score them on fresh episodes."""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import SHOAL, first_reaching, json_of, metrics, save

from shoal.agents import ALGORITHMS

TARGETS = {
    "trpo/CartPole-v1": 475,
    "trpo/Pendulum-v1": -200,
    "trpo/Hopper-v5": 2500,
    "trpo/HalfCheetah-v5": 3500,
    "trpo/Walker2d-v5": 3500,
    "trpo/Swimmer-v5": 300,
    "trpo/Reacher-v5": -5.5,
    "trpo/Pong-v5": 18,
    "trpo/Breakout-v5": None,
    "ppo/CartPole-v1": 475,
    "ppo/Hopper-v5": 2400,
    "ppo/HalfCheetah-v5": 4500,
    "ppo/Breakout-MinAtar": 28,
    "ppo/Pong-v5": 18,
    "ppo/Breakout-v5": None,
    "a2c/CartPole-v1": 475,
    "impala/CartPole-v1": 475,
    "impala/Pong-v5": 10,
    "a3c/CartPole-v1": 475,
    "a3c/CartPole-v1/many_workers": 475,
    "a3c/Pong-v5": 0,
    "one_step_q/CartPole-v1": 400,
    "sarsa/CartPole-v1": 400,
    "n_step_q/CartPole-v1": 400,
    "pqn/CartPole-v1": 475,
    "pqn/Breakout-MinAtar": 28,
    "dqn/CartPole-v1": 475,
    "dqn/Pong-v5": 0,
    "sac/Pendulum-v1": -200,
    "sac/HalfCheetah-v5": 5000,
}
FLAGS = {
    "a3c/CartPole-v1/many_workers": ["--hogwild.delay=80"],
    "pqn/Breakout-MinAtar": ["--steps=2M"],
    "sac/HalfCheetah-v5": ["--steps=100k"],
    "Pong-v5": ["--devices=2"],
    "Breakout-v5": ["--preset=Pong", "--steps=1M", "--eval.every=0"],
}


def ends_within(child: subprocess.Popen, seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def train(arguments: list[str], run: Path, enough: float, minutes: float) -> float:
    """Seconds that a run takes with an empty cache. `enough` return, or time, stops it."""
    with tempfile.TemporaryDirectory() as cache:
        start, command = time.monotonic(), [SHOAL, *arguments, "--quiet", f"--out={run}"]
        variables = os.environ | {"XDG_CACHE_HOME": cache}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as child:
            while not ends_within(child, 3):
                if time.monotonic() - start > 60 * minutes or first_reaching(metrics(run), enough):
                    child.terminate()
                    break
        if child.returncode not in (0, 143):
            sys.exit(f"shoal {' '.join(arguments)} failed")
        return time.monotonic() - start


def measure(task: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    """Train one run, unless its result is already there."""
    (agent, env, *preset), target = task.split("/"), TARGETS[task]
    name, extra = f"{task.replace('/', '-')}-{seed}", FLAGS.get(task) or FLAGS.get(env, [])
    if ALGORITHMS[agent].schedules[0] == "hogwild":
        name, extra = (
            f"{name}-{options.workers}",
            [f"--workers={options.workers}", *FLAGS.get(task, [])],
        )
    preset = preset or ["Pong"] * (env == "Pong-v5")
    extra = [*extra, *(f"--preset={chosen}" for chosen in preset)]
    run = options.runs / name
    kept = run / "benchmark.json"
    if kept.exists():
        return json.loads(kept.read_text())
    command = ["train", f"--agent={agent}", f"--env={env}", f"--seed={seed}", *extra]
    enough = target if target is not None and options.stop_at_target else math.inf
    wall = train(command, run, enough, options.minutes)
    summary = json.loads((run / "summary.json").read_text())
    result = {"command": " ".join(["shoal", *command]), "wall_seconds": wall, **summary}
    if target is not None and (row := first_reaching(metrics(run), target)):
        # The run's own clock leaves out Python's start and exit; both are charged here.
        result["seconds_to_target"] = row["seconds"] + wall - summary["seconds"]
        result["steps_to_target"] = row["step"]
    episodes = 4 if env in FLAGS else 30 if env.endswith("v5") else 100
    for policy in ("last", "best"):
        same = policy == "best" and summary["best_step"] in (None, summary["steps"])
        arguments = [run, f"--episodes={episodes}", f"--policy={policy}", "--json"]
        result[policy] = (
            result["last"] if same else json_of(SHOAL, "evaluate", *arguments)["mean_return"]
        )
    kept.write_text(json.dumps(result))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--workers", type=int, default=2, help="of the asynchronous agents")
    parser.add_argument("--stop-at-target", action="store_true", help="by the training return")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop each run by then")
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"))
    parser.add_argument("--out", type=Path, default=Path("runs/learning.json"))
    options = parser.parse_args()
    results = {}
    for task in options.tasks:
        runs = results[task] = [measure(task, seed, options) for seed in options.seeds]
        best, last, wall = (
            statistics.mean(run[key] for run in runs) for key in ("best", "last", "wall_seconds")
        )
        reached = statistics.median(run.get("seconds_to_target", math.inf) for run in runs)
        print(
            f"{task}: best policy {best:,.1f}, last {last:,.1f} (target {TARGETS[task]}); "
            f"{wall:,.0f} s a run; training return on target after {reached:,.0f} s (median)",
            flush=True,
        )
        save(options.out, results)


if __name__ == "__main__":
    main()
