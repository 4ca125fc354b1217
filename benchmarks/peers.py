"""Run a peer and Shoal in turn on equal work, and print the ratio of steps/s."""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

from harness import json_of, output_of, save, steady_speed, trained

HERE = Path(__file__).parent


class Work(NamedTuple):
    """What both sides do, and how each is best placed on two cores."""

    agent: str
    env: str
    num_envs: int
    rollout_length: int
    epochs: int
    """TRPO's are the critic's."""
    minibatch: int
    updates: int
    peer_updates: int
    target: float
    peer: str = "sb3"
    cg_steps: int = 10
    stride: int = 1
    frames: bool = False
    devices: int = 1
    peer_threads: int = 1
    peer_subprocesses: bool = False


PONG = {"frames": True, "devices": 2, "peer_threads": 2, "peer_subprocesses": True}
WORK = {
    "trpo-CartPole": Work("trpo", "CartPole-v1", 16, 128, 10, 128, 150, 12, target=8),
    "trpo-Hopper": Work("trpo", "Hopper-v5", 8, 256, 10, 128, 20, 5, target=3),
    "trpo-Pong": Work("trpo", "Pong-v5", 8, 128, 3, 128, 2, 1, target=1.6, stride=5, **PONG),
    "trpo-Pong-whole": Work("trpo", "Pong-v5", 8, 128, 3, 128, 1, 1, target=1.6, **PONG),
    "ppo-CartPole": Work("ppo", "CartPole-v1", 16, 128, 4, 512, 400, 400, 1.2, "rejax", devices=2),
    "ppo-Hopper": Work("ppo", "Hopper-v5", 8, 256, 10, 64, 20, 4, target=4),
    "ppo-Pong": Work("ppo", "Pong-v5", 8, 128, 4, 256, 3, 2, target=1.4, **PONG),
    "a2c-Pong": Work("a2c", "Pong-v5", 16, 5, 1, 80, 60, 40, target=1.8, **PONG),
}


def shoal_speed(work: Work) -> float:
    batch = work.num_envs * work.rollout_length
    own = {
        "trpo": {
            "critic_epochs": work.epochs,
            "critic_minibatches": batch // work.minibatch,
            "cg_steps": work.cg_steps,
            "cg_tolerance": 0,  # No early exit: every product is paid for.
            "fisher_stride": work.stride,
        },
        "ppo": {
            "epochs": work.epochs,
            "minibatches": batch // work.minibatch,
            "shared_torso": work.frames,
        },
        "a2c": {"shared_torso": work.frames},
    }[work.agent]
    settings = {
        "agent": work.agent,
        "env": work.env,
        "preset": "none",
        "steps": batch * (work.updates + 1) - batch // 2,
        "devices": work.devices,
        "env.num_envs": work.num_envs,
        "agent.rollout_length": work.rollout_length,
        **{f"agent.{name}": value for name, value in own.items()},
    }
    if work.frames:
        settings |= {"network.hidden": 512, "network.activation": "relu"}
    return steady_speed(trained(settings))


def peer_python(peer: str, folder: Path) -> Path:
    """Install a peer in an environment of its own."""
    python = folder / peer / "bin" / "python"
    if not python.exists():
        output_of(sys.executable, "-m", "venv", folder / peer)
    output_of(python, "-m", "pip", "install", "-r", HERE / f"requirements-{peer}.txt")
    return python


def compare(work: Work, python: Path, repeats: int) -> dict[str, Any]:
    ours, theirs, peer = [], [], {}
    for _ in range(repeats):
        peer = json_of(python, HERE / f"peer_{work.peer}.py", json.dumps(work._asdict()))
        theirs.append(peer["steps_per_second"])
        ours.append(shoal_speed(work))
    # Each pair ran together, so its ratio is free of the machine's slow drift.
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    return {"ratio": ratio, "ours": ours, "theirs": theirs, **peer["versions"], **work._asdict()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/peers.json"))
    options = parser.parse_args()
    peers = {WORK[task].peer for task in options.tasks}
    pythons, results = {peer: peer_python(peer, options.peer_envs) for peer in peers}, {}
    for task in options.tasks:
        work = WORK[task]
        result = results[task] = compare(work, pythons[work.peer], options.repeats)
        ours, theirs = (statistics.median(result[side]) for side in ("ours", "theirs"))
        print(
            f"{task}: Shoal {ours:,.0f} steps/s, {work.peer} {theirs:,.0f}: "
            f"{result['ratio']:.2f}x (target {work.target}x)",
            flush=True,
        )
        save(options.out, results)


if __name__ == "__main__":
    main()
