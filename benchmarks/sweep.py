"""Time 32 CartPole trials of TRPO as one sweep, as commands, and as a loop in one process."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import SHOAL, flags, output_of, save

SHARED = {"agent": "trpo", "env": "CartPole-v1", "steps": 100_000}
LIMITS, SEEDS = (0.001, 0.003, 0.01, 0.03), 8
TRIALS = [{"agent.max_kl": limit, "seed": seed} for seed in range(SEEDS) for limit in LIMITS]


def seconds_of(*command: object, **variables: str) -> float:
    start = time.perf_counter()
    output_of(*command, **variables)
    return time.perf_counter() - start


def loop(folder: Path, count: int) -> None:
    """Print the seconds of `train` calls after the first, and those that they spent training."""
    from shoal.experiments import train

    train(**SHARED, out=folder / "first", quiet=True)
    start = time.perf_counter()
    runs = [train(**SHARED, **TRIALS[i], out=folder / str(i), quiet=True) for i in range(count)]
    training = sum(run.summary["steps"] / run.summary["steps_per_second"] for run in runs)
    print(time.perf_counter() - start, training)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timed", type=int, default=32, help="lone runs; fewer are scaled up")
    parser.add_argument("--loop-in", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("runs/sweep.json"))
    options = parser.parse_args()
    if options.loop_in:
        return loop(options.loop_in, options.timed)
    with tempfile.TemporaryDirectory() as scratch:
        cache, scale = {"XDG_CACHE_HOME": f"{scratch}/cache"}, len(TRIALS) / options.timed
        vary = f"--vary=agent.max_kl={','.join(map(str, LIMITS))}"
        command = [SHOAL, "sweep", *flags(SHARED), vary, f"--seeds={SEEDS}", f"--out={scratch}/s"]
        results = {"sweep": seconds_of(*command, **cache)}
        first, *later = (
            seconds_of(SHOAL, "train", *flags(SHARED | trial), f"--out={scratch}/{i}", **cache)
            for i, trial in enumerate(TRIALS[: options.timed])
        )
        results["commands"] = first + sum(later) * (len(TRIALS) - 1) / len(later)
        arguments = [__file__, f"--loop-in={scratch}/loop", f"--timed={options.timed}"]
        whole, training = map(float, output_of(sys.executable, *arguments, **cache).split())
        results |= {"warm loop": scale * whole, "warm loop, updates alone": scale * training}
        summary = json.loads(Path(scratch, "s", "trial-0000", "summary.json").read_text())
        results["sweep, updates alone"] = summary["steps"] / summary["steps_per_second"]
    for name, seconds in results.items():
        print(f"{name}: {seconds:,.0f} s, {seconds / results['sweep']:.2f}x the sweep's")
    save(options.out, results | {"timed": options.timed})


if __name__ == "__main__":
    main()
