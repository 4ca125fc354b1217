"""Time each library from a cold start to a score, with the settings that it publishes for the task.

The libraries take turns, with seeds 0, 1, 2 and so on. A whole run rewrites the manual's table.
"""

import argparse
import math
import statistics
from pathlib import Path
from typing import Any

from harness import save
from peer_race import python_for, race
from peer_tables import MANUAL, Results, markdown, replace_rows
from peer_work import CONTRIB, RLLIB, SBX, Entry, Goal, sb3, shoal

HEADER = """\
| Task | Library | Seconds | Each seed's | Steps | Shoal's lead |
|---|---|---|---|---|---|
"""

# From hyperparams/trpo.yml and ppo.yml of RL Baselines3 Zoo, which SBX uses too.
ZOO_TRPO_CARTPOLE = {
    "num_envs": 2,
    "normalize": False,
    "arguments": {
        "n_steps": 512,
        "batch_size": 512,
        "cg_damping": 1e-3,
        "gae_lambda": 0.98,
        "learning_rate": 1e-3,
        "n_critic_updates": 20,
    },
}
ZOO_TRPO_HOPPER = {
    "num_envs": 2,
    "normalize": True,
    "arguments": {
        "n_steps": 1024,
        "batch_size": 128,
        "cg_max_steps": 25,
        "learning_rate": 1e-3,
        "n_critic_updates": 20,
    },
}
ZOO_PPO_CARTPOLE = {
    "num_envs": 8,
    "normalize": False,
    "arguments": {
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
    },
    "annealed": {"learning_rate": 1e-3, "clip_range": 0.2},
    "annealing_steps": 100_000,
}
# From rejax's configs/gymnax/cartpole.yaml.
REJAX_CARTPOLE = {
    "num_envs": 5,
    "num_steps": 100,
    "num_epochs": 5,
    "num_minibatches": 5,
    "learning_rate": 7.5e-4,
    "max_grad_norm": 0.5,
    "ent_coef": 0.01,
    "agent_kwargs": {"activation": "tanh"},
}
# From RLlib's tuned example, cartpole_ppo.py, which aims for 450 within 300k steps.
RLLIB_CARTPOLE = {
    "training": {"lr": 3e-4, "num_epochs": 6, "vf_loss_coeff": 0.01},
    "model": {"fcnet_hiddens": [32], "fcnet_activation": "linear", "vf_share_layers": True},
}


def tuned(entry: Entry, settings: dict[str, Any]) -> Entry:
    return entry._replace(setup=entry.setup | {"tuned": settings})


PRESET = tuned(shoal(), {})
RACES: dict[str, tuple[Goal, list[Entry]]] = {
    "trpo-CartPole": (
        Goal("trpo", "CartPole-v1", 450, 300_000),
        [PRESET, tuned(sb3(CONTRIB), ZOO_TRPO_CARTPOLE)],
    ),
    "ppo-CartPole": (
        Goal("ppo", "CartPole-v1", 450, 300_000),
        [
            PRESET,
            tuned(sb3("SB3"), ZOO_PPO_CARTPOLE),
            tuned(SBX, ZOO_PPO_CARTPOLE),
            tuned(Entry("rejax", "rejax", "with_rejax.py", {}), REJAX_CARTPOLE),
            tuned(RLLIB, RLLIB_CARTPOLE),
        ],
    ),
    "trpo-Hopper": (
        Goal("trpo", "Hopper-v5", 2500, 1_000_000),
        [PRESET, tuned(sb3(CONTRIB), ZOO_TRPO_HOPPER)],
    ),
}


def table(results: Results) -> list[list[str]]:
    """Medians over the seeds. A seed that never reaches the score counts as the slowest."""

    def each_seed(task: str, label: str, figure: str) -> list[float]:
        return [by_label[label].get(figure) or math.inf for by_label in results[task]]

    def text(value: float) -> str:
        return f"{value:,.0f}" if math.isfinite(value) else "not reached"

    lines = []
    for task in results:
        goal, entries = RACES[task]
        title = f"{goal.agent.upper()} on {goal.env}, to {goal.score:,}"
        own = statistics.median(each_seed(task, "Shoal", "seconds_to_score"))
        for index, entry in enumerate(entries):
            seconds = each_seed(task, entry.label, "seconds_to_score")
            median = statistics.median(seconds)
            lines.append(
                [
                    "" if index else title,
                    entry.label,
                    text(median),
                    "; ".join(map(text, seconds)),
                    text(statistics.median(each_seed(task, entry.label, "steps_to_score"))),
                    f"**{median / own:.2g}x**" if index and math.isfinite(median + own) else "",
                ]
            )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/time_to_score.json"))
    options = parser.parse_args()
    results: Results = {}
    for task in options.tasks:
        goal, entries = RACES[task]
        pythons = [python_for(entry.environment, options.peer_envs) for entry in entries]
        for seed in range(options.seeds):
            turns = zip(entries, pythons, strict=True)
            by_label = {entry.label: race(goal, entry, python, seed, 0) for entry, python in turns}
            results.setdefault(task, []).append(by_label)
            save(options.out, results)
        print(markdown(table({task: results[task]})), end="", flush=True)
    if set(options.tasks) == set(RACES) and options.seeds >= 3:
        replace_rows(MANUAL, HEADER, table(results))


if __name__ == "__main__":
    main()
