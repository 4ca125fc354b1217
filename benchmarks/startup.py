"""Time whole commands, from an empty compilation cache and from a warm one, in turn with rivals."""

import argparse
import contextlib
import functools
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import SHOAL, metrics, output_of, save
from peer_race import CONTENDERS, python_for

CARTPOLE = ["train", "--agent=trpo", "--env=CartPole-v1", "--steps=100k"]
TO_FIRST_UPDATE = {"Hopper": ["--env=Hopper-v5"], "Pong": ["--env=Pong-v5", "--preset=atari"]}


def seconds_of(*command: object) -> float:
    began = time.monotonic()
    output_of(*command)
    return time.monotonic() - began


def cartpole(peer: Path) -> dict[str, float]:
    """The seconds of each whole command."""
    return {
        "empty cache": seconds_of(SHOAL, *CARTPOLE),
        "sb3-contrib": seconds_of(peer, CONTENDERS / "sb3_script.py"),
        "warm cache": seconds_of(SHOAL, *CARTPOLE),
    }


def first_update(shoal: str, task: str) -> dict[str, float]:
    """The seconds until the first row of metrics is on the disk."""
    began, command = time.monotonic(), [shoal, "train", "--agent=trpo", *TO_FIRST_UPDATE[task]]
    with subprocess.Popen([*command, "--out=run", "--quiet"]) as child:
        while child.poll() is None and not metrics(Path("run")):
            time.sleep(0.05)
        child.kill()
    return {"seconds": time.monotonic() - began} if metrics(Path("run")) else {}


def from_nothing(measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Measure in an empty folder, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_CACHE_HOME"] = folder
        return measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = ["CartPole", *TO_FIRST_UPDATE]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--rival", help="another version's `shoal`, to time in turn on envpool")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/startup.json"))
    options = parser.parse_args()
    peer = python_for("sb3", options.peer_envs) if "CartPole" in options.tasks else None
    on_envpool = [task for task in options.tasks if task in TO_FIRST_UPDATE]
    versions = {"": SHOAL} | ({", rival": options.rival} if options.rival else {})
    rounds = []
    for _ in range(options.repeats):
        each = from_nothing(lambda: cartpole(peer)) if peer else {}
        for task, (suffix, shoal) in itertools.product(on_envpool, versions.items()):
            measure = functools.partial(first_update, shoal, task)
            each[task + suffix] = from_nothing(measure)["seconds"]
        rounds.append(each)
    save(options.out, rounds)
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        print(f"{name}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
    pairs = [("sb3-contrib", "empty cache"), ("sb3-contrib", "warm cache")]
    pairs += [(f"{task}, rival", task) for task in on_envpool]
    for slow, fast in pairs:
        if slow in rounds[0]:
            lead = statistics.median(each[slow] / each[fast] for each in rounds)
            print(f"{slow} over {fast}: {lead:.2f}x")


if __name__ == "__main__":
    main()
