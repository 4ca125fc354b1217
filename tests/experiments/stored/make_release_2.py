"""Make release-2.tar.xz. Run it with commit f22bb3b installed, and tests/ on PYTHONPATH.

Beside each run is NAME.json, with the returns that its last policy had in an evaluation.
"""

import contextlib
import json
import os
import tarfile
import tempfile
from pathlib import Path

from shoal.experiments import evaluate, sweep, train

SMALL = {"env.num_envs": 4, "network.hidden": 8, "eval.every": 600, "eval.episodes": 4}
SMALL |= {"env": "CartPole-v1", "steps": 1500, "log_every": 2, "agent.rollout_length": 16}
RUNS = {
    "long pole": {"agent": "a2c", "env.kwargs": {"length": 2, "masscart": 3}},
    "dqn": {"agent": "dqn", "agent.replay_start": 100, "agent.replay_size": 2000},
    "privileged": {"agent": "a2c", "env": "traps:Secret"},
    "unmasked": {"agent": "a2c", "env": "traps:Barred", "env.kwargs.where": "info"},
    "tiny": {"agent": "a2c", "env": "traps:Guess", "env.kwargs.one": 1e-9},
    "child": {"start_from": "long pole"},
    "lagging": {"agent": "impala", "schedule": "pipelined", "agent.carry_returns": False},
    "sac": {"agent": "sac", "env": "Pendulum-v1", "agent.replay_start": 100}
    | {"agent.replay_size": 2000, "agent.prioritized": True, "agent.batch_size": 16},
}


def returns(folder):
    return evaluate(folder, policy="last", greedy=False, episodes=8)["returns"]


def interrupt(row):
    if row["step"] > 700:
        raise TimeoutError


def main():
    for name, own in RUNS.items():
        with contextlib.suppress(TimeoutError):
            train(out=name, callback=interrupt, time_phases="never", **SMALL | own)
        Path(f"{name}.json").write_text(json.dumps(returns(name)))
    with contextlib.suppress(TimeoutError):
        vary = {"agent.target_kl": [0.01, 0.02]}
        sweep(out="sweep", agent="ppo", vary=vary, width=1, callback=interrupt, **SMALL)
    with contextlib.suppress(TimeoutError):
        vary = {"agent.learning_rate": "loguniform:1e-4:1e-2"}
        pbt = {"search": "pbt", "samples": 2, "pbt_every": 256, "config": "long pole/config.yaml"}
        sweep(out="pbt", vary=vary, callback=interrupt, **pbt)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("release-2.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
        with tarfile.open(archive, "w:xz") as packed:
            plots = ("curve.png", "tensorboard")
            packed.add(".", filter=lambda member: None if member.name.endswith(plots) else member)
