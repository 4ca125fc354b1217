"""Time a preset's steps per second, in turn with another version of Shoal."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import SHOAL, metrics, save


def speed(shoal: str, flags: list[str], updates: int) -> float:
    """Steps per second of rollouts and updates, without the first. Not for gymnax tasks."""
    with tempfile.TemporaryDirectory() as run:
        command = [shoal, "train", *flags, "--eval.every=0", f"--out={run}", "--quiet"]
        with subprocess.Popen(command) as child:
            while len(rows := metrics(Path(run))) <= updates:
                if child.poll() is not None:
                    raise SystemExit(f"{shoal} ended after {len(rows)} update(s).")
                time.sleep(0.2)
            child.kill()
    seconds = sum(row["rollout_seconds"] + row["update_seconds"] for row in rows[1:])
    return (rows[-1]["step"] - rows[0]["step"]) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} Other flags go to `shoal train`.")
    parser.add_argument("--rival", required=True, help="the other version's `shoal`")
    parser.add_argument("--updates", type=int, default=1, help="how many are timed in a run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/preset_speed.json"))
    options, flags = parser.parse_known_args()
    rounds = []
    for _ in range(options.repeats):
        own, rival = (speed(shoal, flags, options.updates) for shoal in (SHOAL, options.rival))
        print(f"{own:,.0f} steps/s against {rival:,.0f}: {own / rival:.2f}x", flush=True)
        rounds.append({"own": own, "rival": rival})
    save(options.out, rounds)
    print(f"Median: {statistics.median(each['own'] / each['rival'] for each in rounds):.2f}x")


if __name__ == "__main__":
    main()
