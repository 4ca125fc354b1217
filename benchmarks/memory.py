"""Whether a process's memory stays flat over many runs in turn, from an empty cache."""

import gc
import os
import tempfile

import psutil
from manual import ALSO_TIMED

import shoal

RUNS = 50


def megabytes_after_a_run(seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        shoal.train(env="Hopper-v5", steps=1, seed=seed, out=folder, quiet=True)
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        held = [megabytes_after_a_run(seed) for seed in range(RUNS)]
    result = f"{held[0]:,.0f} MB after the first, and never over {max(held):,.0f} MB"
    ALSO_TIMED.rewrite([f"TRPO on Hopper, {RUNS} times in one process", result, "`memory.py`"])


if __name__ == "__main__":
    main()
