"""What more cores give the default command: steps/s on all of them over steps/s on one."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import psutil
from harness import SHOAL, flags, metrics, output_of, save, steady_speed

COMPUTING = {"agent": "ppo", "env": "waiting_env:Computing-v0"}
TASKS = {
    "HalfCheetah": {"env": "HalfCheetah-v5", "steps": "120k"},
    "Hopper": {"env": "Hopper-v5", "steps": "80k"},
    "Walker2d": {"env": "Walker2d-v5", "steps": "60k"},
    "CheetahRun": {"agent": "ppo", "env": "CheetahRun-v1", "steps": "80k"},
    "Pong": {"env": "Pong-v5", "preset": "Pong", "steps": "16k"},
    "Breakout": {"agent": "ppo", "env": "Breakout-v5", "steps": "6k"},
    "CartPole": {"agent": "ppo", "env": "CartPole-v1", "steps": "1M"},
    "python-0.05": COMPUTING | {"env.kwargs.seconds": 5e-5, "steps": "50k"},
    "python-0.3": COMPUTING | {"env.kwargs.seconds": 3e-4, "steps": "16k"},
    "python-3": COMPUTING | {"env.kwargs.seconds": 3e-3, "steps": "5k"},
}


def speed(settings: dict[str, Any], cpus: list[int]) -> float:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus)), SHOAL, "train"]
    with tempfile.TemporaryDirectory() as run:
        arguments = [*flags(settings), "--eval.every=0", f"--out={run}"]
        output_of(*pinned, *arguments, PYTHONPATH=str(Path(__file__).parent))
        return steady_speed(metrics(Path(run)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/cores.json"))
    options, cpus, results = parser.parse_args(), psutil.Process().cpu_affinity(), {}
    for task in options.tasks:
        rounds = results[task] = [
            (speed(TASKS[task], cpus[:1]), speed(TASKS[task], cpus)) for _ in range(options.rounds)
        ]
        one, every = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(every / one for one, every in rounds)
        print(
            f"{task}: {one:,.0f} steps/s on one core, {every:,.0f} on {len(cpus)}; "
            f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            flush=True,
        )
        save(options.out, results)


if __name__ == "__main__":
    main()
