"""Time A3C against its number of workers: on Pong, and on an environment whose steps wait."""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

import envpool
import numpy as np
from harness import json_of, save, steady_speed, trained
from peer_race import python_for

from shoal.launch.machine.cores import physical_cores

SECONDS, SLEEP = 10, 0.02


def raw_speed() -> float:
    """Steps/s of one Pong on one core, with nothing else to do."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, physical_cores()[:1])
    pool, count = envpool.make_gymnasium("Pong-v5", num_envs=1, num_threads=1), 5000
    pool.reset()
    start = time.perf_counter()
    for action in np.random.default_rng(0).integers(6, size=(count, 1)):
        pool.step(action)
    seconds = time.perf_counter() - start
    os.sched_setaffinity(0, allowed)
    return count / seconds


def pong_speed(workers: int) -> float:
    settings = {"agent": "a3c", "env": "Pong-v5", "preset": "atari", "log_every": 1}
    return steady_speed(trained(settings | {"workers": workers, "steps": 400 * SECONDS * workers}))


def torch_speed(workers: int, python: Path) -> float:
    work = {"cores": (physical_cores() * workers)[:workers], "seconds": SECONDS}
    return json_of(python, Path(__file__).parent / "peer_torch_a3c.py", json.dumps(work))[
        "steps_per_second"
    ]


def waiting_speed(workers: int) -> float:
    settings = {"agent": "a3c", "env": "waiting_env:Waiting-v0", "preset": "none"}
    settings |= {"env.num_envs": 1, "env.subprocesses": "never", "workers": workers}
    settings["steps"] = round(workers * SECONDS / SLEEP)
    return steady_speed(
        trained(settings, STEP_SECONDS=str(SLEEP), PYTHONPATH=str(Path(__file__).parent))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/hogwild_speed.json"))
    options = parser.parse_args()
    python, rounds = python_for("sb3", options.peer_envs), []
    for _ in range(options.repeats):
        speeds = {"raw envpool": raw_speed()}
        speeds |= {f"Pong {count}": pong_speed(count) for count in (1, 2)}
        speeds |= {f"PyTorch {count}": torch_speed(count, python) for count in (2, 1)}
        rounds.append(speeds | {f"waiting {count}": waiting_speed(count) for count in (1, 8)})
        print({name: round(speed) for name, speed in rounds[-1].items()}, flush=True)
    save(options.out, rounds)
    for above, below in (
        ("Pong 2", "Pong 1"),
        ("Pong 1", "raw envpool"),
        ("Pong 2", "PyTorch 2"),
        ("waiting 8", "waiting 1"),
    ):
        ratio = statistics.median(speeds[above] / speeds[below] for speeds in rounds)
        print(f"{above} over {below}: {ratio:.2f}x")


if __name__ == "__main__":
    main()
