"""Brax's PPO, on one of Brax's environments."""

from typing import Any

import protocol
from brax import envs
from brax.training.agents.ppo import train


def report(steps: int, metrics: dict[str, Any]) -> None:
    if "episode/sum_reward" in metrics:
        protocol.progress(steps, float(metrics["episode/sum_reward"]))


if __name__ == "__main__":
    work = protocol.work()
    protocol.announce("brax", "jax")
    train.train(
        envs.get_environment(work["env"]),
        seed=work["seed"],
        run_evals=False,
        log_training_metrics=True,
        progress_fn=report,
        **work["setup"]["tuned"],
    )
