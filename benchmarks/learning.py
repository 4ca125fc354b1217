"""Train the shipped presets from a cold start, and score them on fresh episodes."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import SHOAL, first_reaching, json_of, metrics, output_of, save

TARGETS = {
    "CartPole-v1": 475,
    "Pendulum-v1": -200,
    "Hopper-v5": 2500,
    "HalfCheetah-v5": 3500,
    "Walker2d-v5": 3500,
    "Swimmer-v5": 300,
    "Reacher-v5": -5.5,
    "Pong-v5": 18,
}


def measure(task: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    """Train one run, unless its result is already there."""
    run = options.runs / f"{task}-{seed}"
    kept = run / "benchmark.json"
    if kept.exists():
        return json.loads(kept.read_text())
    devices = 2 if task == "Pong-v5" else 1
    command = ["train", "--agent=trpo", f"--env={task}", f"--seed={seed}", f"--devices={devices}"]
    with tempfile.TemporaryDirectory() as empty_cache:
        start = time.monotonic()
        output_of(SHOAL, *command, f"--out={run}", XDG_CACHE_HOME=empty_cache)
        wall = time.monotonic() - start
    summary = json.loads((run / "summary.json").read_text())
    result = {"command": " ".join(["shoal", *command]), "wall_seconds": wall, **summary}
    if row := first_reaching(metrics(run), TARGETS[task]):
        # The run's own clock leaves out Python's start and exit; both are charged here.
        result["seconds_to_target"] = row["seconds"] + wall - summary["seconds"]
        result["steps_to_target"] = row["step"]
    episodes = 10 if task == "Pong-v5" else 100 if task.endswith("v1") else 30
    for policy in ("last", "best"):
        same = policy == "best" and summary["best_step"] == summary["steps"]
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
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"))
    parser.add_argument("--out", type=Path, default=Path("runs/learning.json"))
    options = parser.parse_args()
    results = {}
    for task in options.tasks:
        runs = results[task] = [measure(task, seed, options) for seed in options.seeds]
        best, last, wall = (
            statistics.mean(run[key] for run in runs) for key in ("best", "last", "wall_seconds")
        )
        reached = statistics.median(run.get("seconds_to_target", float("inf")) for run in runs)
        print(
            f"{task}: best policy {best:,.1f}, last {last:,.1f} (target {TARGETS[task]}); "
            f"{wall:,.0f} s a run; training return on target after {reached:,.0f} s (median)",
            flush=True,
        )
        save(options.out, results)


if __name__ == "__main__":
    main()
