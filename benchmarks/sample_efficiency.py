"""Compare settings, or versions of Shoal, by the mean training return over whole runs."""

import argparse
import itertools
import shlex
import statistics
from pathlib import Path
from typing import Any

from harness import SHOAL, metrics, one_to_a_core, save, train_to_the_end


def measure(command: list[str], run: Path, core: int) -> dict[str, Any]:
    """Train one run on one core, unless it is there already."""
    train_to_the_end(command, run, core)
    returns = [row["episode_return"] for row in metrics(run) if row["episode_return"] is not None]
    return {
        "command": shlex.join(command[1:]),
        "mean": statistics.fmean(returns),
        "last": returns[-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} Other flags go to `shoal train`.")
    parser.add_argument("name", help="for this variant's runs and results, under runs/")
    parser.add_argument("--envs", nargs="+", default=["Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--shoal", default=SHOAL, help="the command of another version")
    options, flags = parser.parse_known_args()
    folder, results = Path("runs", options.name), {}

    def one(job: tuple[str, int], core: int) -> dict[str, Any]:
        env, seed = job
        command = [options.shoal, "train", f"--env={env}", f"--seed={seed}", "--steps=500k"]
        return measure([*command, "--eval.every=0", *flags], folder / f"{env}-{seed}", core)

    measured = one_to_a_core(one, itertools.product(options.envs, options.seeds))
    for env in options.envs:
        runs = results[env] = [next(measured) for _ in options.seeds]
        means, last = [run["mean"] for run in runs], statistics.fmean(r["last"] for r in runs)
        each = ", ".join(f"{mean:.4g}" for mean in means)
        print(f"{env}: {statistics.fmean(means):.4g} ({each}); last {last:.4g}", flush=True)
        save(folder / "results.json", results)


if __name__ == "__main__":
    main()
