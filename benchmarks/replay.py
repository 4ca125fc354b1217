"""Time DQN and SAC in turn with their peers on equal work, and DQN on two processes against one."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from harness import SHOAL, flags, metrics, output_of, save, steady_speed
from peer_race import python_for, race
from peer_work import REJAX, SBX, Entry, Work, sb3, shoal

RACES = {
    "dqn-CartPole": (
        Work("8 x 4, then 4 steps on 128", "dqn", "CartPole-v1", 8, 4, 4, 128),
        [shoal(log_every=25), REJAX],
    ),
    "sac-HalfCheetah": (
        Work("4 x 4, then 16 steps on 256", "sac", "HalfCheetah-v5", 4, 4, 16, 256),
        [shoal(), sb3("SB3"), SBX],
    ),
}
# An older Shoal is run by the same script, without the setting that it lacks. Both log as the
# preset does.
OTHER_SHOAL = Entry(
    "the other Shoal", "other", "with_shoal.py", {"log_every": 25, "time_phases": None}
)
PONG = {"agent": "dqn", "env": "Pong-v5", "preset": "Pong", "agent.replay_start": 0, "steps": "20k"}
PONG |= {"eval.every": 0, "log_every": 1, "time_phases": "never", "replay.save": False}


def against_peers(task: str, seed: int, options: argparse.Namespace) -> dict[str, float]:
    work, entries = RACES[task]
    pythons = [python_for(entry.environment, options.peer_envs) for entry in entries]
    if options.other_shoal and work.agent == "dqn":
        entries, pythons = [*entries, OTHER_SHOAL], [*pythons, options.other_shoal]
    return {
        entry.label: race(work, entry, python, seed, options.seconds)["steps_per_second"]
        for entry, python in zip(entries, pythons, strict=True)
    }


def on_processes(seed: int) -> dict[str, float]:
    """The `Pong` preset, with one core for each process."""
    speeds = {}
    for label, count in (("two processes", 2), ("one process", 1)):
        with tempfile.TemporaryDirectory() as run:
            settings = PONG | {"processes": count, "seed": seed, "out": run}
            output_of("taskset", "-c", f"0-{count - 1}", SHOAL, "train", *flags(settings))
            speeds[label] = steady_speed(metrics(Path(run))[10:])
    return speeds


def describe(rounds: list[dict[str, float]]) -> str:
    """Median steps/s, and the first's lead within each round."""
    first, lines = next(iter(rounds[0])), []
    for label in rounds[0]:
        leads = sorted(each[first] / each[label] for each in rounds)
        lead = f"; {statistics.median(leads):.3g}x ({leads[0]:.3g} to {leads[-1]:.3g})"
        speed = statistics.median(each[label] for each in rounds)
        lines.append(f"  {label}: {speed:,.0f} steps/s{lead * (label != first)}")
    return "\n".join(lines)


def main() -> None:
    tasks = [*RACES, "dqn-Pong"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="the least that is timed")
    parser.add_argument("--other-shoal", type=Path, help="a Python that has another version")
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/replay.json"))
    options = parser.parse_args()
    results: dict[str, Any] = {}
    for task in options.tasks:
        results[task] = [
            against_peers(task, seed, options) if task in RACES else on_processes(seed)
            for seed in range(options.repeats)
        ]
        print(task, describe(results[task]), sep="\n", flush=True)
        save(options.out, results)


if __name__ == "__main__":
    main()
