"""Run sb3-contrib's TRPO and Shoal's in turn on equal work, and print the ratio of steps/s."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from harness import SHOAL, flags, json_of, metrics, output_of, save, steady_speed

HERE = Path(__file__).parent


class Work(NamedTuple):
    """What both sides do, and how each is best placed on two cores."""

    env: str
    num_envs: int
    rollout_length: int
    critic_epochs: int
    updates: int
    peer_updates: int
    target: float
    minibatch: int = 128
    cg_steps: int = 10
    stride: int = 1
    frames: bool = False
    devices: int = 1
    peer_threads: int = 1
    peer_subprocesses: bool = False


WORK = {
    "CartPole": Work("CartPole-v1", 16, 128, 10, updates=150, peer_updates=12, target=8),
    "Hopper": Work("Hopper-v5", 8, 256, 10, updates=25, peer_updates=6, target=3),
    "Pong": Work("Pong-v5", 8, 128, 3, updates=3, peer_updates=2, target=1.6)._replace(
        stride=5, frames=True, devices=2, peer_threads=2, peer_subprocesses=True
    ),
}


def shoal_speed(work: Work) -> float:
    batch = work.num_envs * work.rollout_length
    settings = {
        "env": work.env,
        "preset": "none",
        "steps": batch * (work.updates + 1) - batch // 2,
        "devices": work.devices,
        "env.num_envs": work.num_envs,
        "agent.rollout_length": work.rollout_length,
        "agent.critic_epochs": work.critic_epochs,
        "agent.critic_minibatches": batch // work.minibatch,
        "agent.cg_steps": work.cg_steps,
        "agent.cg_tolerance": 0,  # No early exit: every product is paid for.
        "agent.fisher_stride": work.stride,
        "eval.every": 0,
    }
    if work.frames:
        settings |= {"network.hidden": 512, "network.activation": "relu"}
    with tempfile.TemporaryDirectory() as run:
        output_of(SHOAL, "train", *flags(settings), f"--out={run}")
        return steady_speed(metrics(Path(run)))


def compare(work: Work, python: Path, repeats: int) -> dict[str, Any]:
    ours, theirs, peer = [], [], {}
    for _ in range(repeats):
        peer = json_of(python, HERE / "sb3_trpo.py", json.dumps(work._asdict()))
        theirs.append(peer["steps_per_second"])
        ours.append(shoal_speed(work))
    ratio = statistics.median(ours) / statistics.median(theirs)
    return {"ratio": ratio, "shoal": ours, "sb3": theirs, **peer["versions"], **work._asdict()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-env", type=Path, default=Path(".venv-sb3"), help="made if absent")
    parser.add_argument("--out", type=Path, default=Path("runs/peers.json"))
    options = parser.parse_args()
    python = options.peer_env / "bin" / "python"
    if not python.exists():
        output_of(sys.executable, "-m", "venv", options.peer_env)
    output_of(python, "-m", "pip", "install", "-r", HERE / "sb3-requirements.txt")
    results = {}
    for task in options.tasks:
        result = results[task] = compare(WORK[task], python, options.repeats)
        ours, theirs = (statistics.median(result[side]) for side in ("shoal", "sb3"))
        print(
            f"{task}: Shoal {ours:,.0f} steps/s, sb3-contrib {theirs:,.0f}: "
            f"{result['ratio']:.2f}x (target {WORK[task].target}x)",
            flush=True,
        )
        save(options.out, results)


if __name__ == "__main__":
    main()
