"""Compare settings, or versions of Shoal, by the mean training return over whole runs."""

import argparse
import itertools
import json
import shlex
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from harness import SHOAL, metrics, output_of, save


def measure(command: list[str], run: Path, core: int) -> dict[str, Any]:
    """Train one run on one core, unless it is there already."""
    summary = run / "summary.json"
    if not (summary.exists() and json.loads(summary.read_text())["status"] == "finished"):
        again = [command[0], "train", f"--resume={run}"]
        words = again if run.exists() else [*command, f"--out={run}"]
        output_of("taskset", "--cpu-list", core, *words, "--quiet")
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
    free_cores = psutil.Process().cpu_affinity()

    def one(env: str, seed: int) -> dict[str, Any]:
        command = [options.shoal, "train", f"--env={env}", f"--seed={seed}", "--steps=500k"]
        command += ["--eval.every=0", *flags]
        core = free_cores.pop()
        try:
            return measure(command, folder / f"{env}-{seed}", core)
        finally:
            free_cores.append(core)

    with ThreadPoolExecutor(len(free_cores)) as pool:
        pairs = itertools.product(options.envs, options.seeds)
        pending = {pair: pool.submit(one, *pair) for pair in pairs}
        for env in options.envs:
            runs = results[env] = [pending[env, seed].result() for seed in options.seeds]
            means, last = [run["mean"] for run in runs], statistics.fmean(r["last"] for r in runs)
            each = ", ".join(f"{mean:.4g}" for mean in means)
            print(f"{env}: {statistics.fmean(means):.4g} ({each}); last {last:.4g}", flush=True)
            save(folder / "results.json", results)


if __name__ == "__main__":
    main()
