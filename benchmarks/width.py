"""Serial steps to a score against width: the steps that each environment takes until then.

A run gets only `--env.num_envs`, and more steps at the greatest widths. It ends at the first
evaluation that reaches the score. Stop it at any time: the same command goes on where it was.
"""

import argparse
import itertools
import json
from pathlib import Path

from harness import SHOAL, flags, one_to_a_core, train_to_the_end

SCORES = {
    "trpo": {"Hopper": 2828, "HalfCheetah": 4279, "Walker2d": 3840, "Swimmer": 283},
    "ppo": {"Hopper": 2650, "HalfCheetah": 5010, "Walker2d": 2770, "Swimmer": 45},
}
EVALUATIONS = {"eval.every": "50k", "eval.episodes": 5, "stop.metric": "eval_return"}
LEAST_STEPS, LEAST_SERIAL_STEPS = 1_000_000, 2000


def serial_steps(agent: str, task: str, width: int, seed: int, runs: Path, core: int) -> int | None:
    """None if the run ended without the score."""
    settings = {"agent": agent, "env": f"{task}-v5", "env.num_envs": width, "seed": seed}
    settings["steps"] = max(LEAST_STEPS, LEAST_SERIAL_STEPS * width)
    settings["stop.score"] = SCORES[agent][task]
    run = runs / f"{agent}-{task}-{width}-{seed}"
    train_to_the_end([SHOAL, "train", *flags(settings | EVALUATIONS)], run, core)
    summary = json.loads((run / "summary.json").read_text())
    return round(summary["steps"] / width) if summary["finished_by"] == "score" else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=SCORES, default="trpo")
    parser.add_argument("--tasks", nargs="+", choices=SCORES["trpo"], help="by default, all")
    parser.add_argument("--widths", nargs="+", type=int, default=[8, 64, 256, 1024])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", type=Path, default=Path("runs/width"), help="their folder")
    options = parser.parse_args()
    cases = list(itertools.product(options.tasks or SCORES[options.agent], options.widths))
    jobs = [(options.agent, *case, seed) for case in cases for seed in range(options.seeds)]
    results = one_to_a_core(lambda job, core: serial_steps(*job, options.runs, core), jobs)
    for task, width in cases:
        print(options.agent, task, width, [next(results) for _ in range(options.seeds)], flush=True)


if __name__ == "__main__":
    main()
