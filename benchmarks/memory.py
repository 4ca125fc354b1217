"""Whether a process's memory stays flat: over one long run, and over many runs in turn."""

import argparse
import gc
import tempfile

import psutil

import shoal


def held() -> str:
    gc.collect()
    process = psutil.Process()
    return f"{process.memory_info().rss / 1e6:,.0f} MB, {process.num_threads()} threads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Hopper-v5")
    parser.add_argument("--steps", default="1M", help="of the long run")
    parser.add_argument("--runs", type=int, default=50)
    options = parser.parse_args()
    settings = {"env": options.env, "quiet": True}

    def watch(row: dict) -> None:
        if row["update"] % 100 == 0:
            print(f"step {row['step']:,}: {held()}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        shoal.train(**settings, steps=options.steps, callback=watch, out=f"{folder}/long")
        for run in range(1, options.runs + 1):
            shoal.train(**settings, steps=1, seed=run, out=f"{folder}/{run}")
            if run == 1 or run % 5 == 0:
                print(f"run {run}: {held()}", flush=True)


if __name__ == "__main__":
    main()
