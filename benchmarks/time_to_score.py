"""Time each library from a cold start to a score, with the settings that it publishes for the task.

The libraries take turns, with seeds 0, 1, 2 and so on. The default run rewrites the manual's table.
"""

import argparse
import math
import statistics
from pathlib import Path
from typing import Any

from harness import save
from peer_race import python_for, race
from peer_tables import MANUAL, Results, markdown, replace_rows
from peer_work import (
    BRAX,
    CONTRIB,
    REJAX,
    Entry,
    Goal,
    pufferlib,
    rl_games,
    sample_factory,
    sb3,
    shoal,
)

HEADER = """\
| Task | Library | Seconds | Each seed's | Steps/s | Shoal's lead |
|---|---|---|---|---|---|
"""
PATIENCE = 2.5
"""A peer is given up after this many times Shoal's seconds."""

# From hyperparams/trpo.yml of RL Baselines3 Zoo.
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
# From its benchmark/breakout_1m.yaml.
REJAX_BREAKOUT = REJAX_CARTPOLE | {"num_envs": 32, "num_steps": 32, "num_epochs": 4, "gamma": 0.995}
REJAX_BREAKOUT |= {"num_minibatches": 4, "learning_rate": 2.57e-4, "max_grad_norm": 1}
# From Brax's training notebook.
BRAX_PENDULUM = {
    "num_timesteps": 2_000_000,
    "num_envs": 2048,
    "episode_length": 1000,
    "unroll_length": 5,
    "batch_size": 1024,
    "num_minibatches": 32,
    "num_updates_per_batch": 4,
    "discounting": 0.97,
    "reward_scaling": 10,
    "learning_rate": 3e-4,
    "entropy_cost": 1e-2,
    "normalize_observations": True,
}
# From Sample Factory's example for Gymnasium.
FACTORY_CARTPOLE = "--use_rnn=False --recurrence=1 --batch_size=512 --reward_scale=0.1"
FACTORY_CARTPOLE += " --num_envs_per_worker=20"


def tuned(entry: Entry, settings: dict[str, Any] | None = None) -> Entry:
    return entry._replace(setup=entry.setup | {"tuned": settings or {}})


PRESET = tuned(shoal())
RACES: dict[str, tuple[Goal, list[Entry]]] = {
    "Hopper": (
        Goal("trpo", "Hopper-v5", 2500),
        [
            PRESET,
            tuned(rl_games("mujoco/hopper_envpool.yaml", threads=1)),
            tuned(sample_factory()),
            tuned(pufferlib("Hopper-v4")),
        ],
    ),
    "MinAtar": (Goal("ppo", "Breakout-MinAtar", 10), [PRESET, tuned(REJAX, REJAX_BREAKOUT)]),
    "gymnax": (Goal("ppo", "CartPole-v1", 450), [PRESET, tuned(REJAX, REJAX_CARTPOLE)]),
    "Brax": (Goal("ppo", "inverted_pendulum", 900), [PRESET, tuned(BRAX, BRAX_PENDULUM)]),
    "Gymnasium": (
        Goal("trpo", "CartPole-v1", 450),
        [
            tuned(shoal(), {"env.backend": "gymnasium"}),
            tuned(sb3(CONTRIB), ZOO_TRPO_CARTPOLE),
            tuned(rl_games("ppo_cartpole.yaml")),
            tuned(sample_factory(*FACTORY_CARTPOLE.split())),
            tuned(pufferlib("cartpole", "--vec.num-envs=128")),
        ],
    ),
    "Pong": (
        Goal("ppo", "Pong-v5", 18),
        [PRESET, tuned(rl_games("atari/ppo_pong_envpool.yaml")), tuned(sample_factory())],
    ),
}
USUAL = [task for task in RACES if task != "Pong"]  # Pong takes hours on two cores.


def table(results: Results) -> list[list[str]]:
    """Medians over the seeds. For a run that was given up, its seconds are a lower bound."""

    def seconds(run: dict[str, Any]) -> float:
        return run["seconds_to_score"] or run["seconds"]

    def text(run: dict[str, Any], value: str) -> str:
        return value if run["seconds_to_score"] else f"over {value}"

    def median(runs: list[dict[str, Any]]) -> dict[str, Any]:
        order = sorted(runs, key=lambda run: (not run["seconds_to_score"], seconds(run)))
        return order[len(runs) // 2]

    lines = []
    for task, rounds in results.items():
        goal, entries = RACES[task]
        place = f" from {task}" * (goal.env == "CartPole-v1")
        for index, entry in enumerate(entries):
            runs = [by_label[entry.label] for by_label in rounds]
            middle = median(runs)
            lead = seconds(middle) / seconds(median([by_label["Shoal"] for by_label in rounds]))
            cells = [
                "" if index else f"{goal.env}{place}, to {goal.score:,}",
                entry.label if index else f"Shoal's {goal.agent.upper()}",
                text(middle, f"{seconds(middle):.0f}"),
                "; ".join(text(run, f"{seconds(run):.0f}") for run in runs),
                f"{statistics.median(run['steps_per_second'] for run in runs):,.0f}",
                f"**{text(middle, f'{lead:.2g}x')}**" if index else "",
            ]
            lines.append(cells)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=RACES, default=USUAL)
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/time_to_score.json"))
    options = parser.parse_args()
    results: Results = {}
    for task in options.tasks:
        goal, entries = RACES[task]
        pythons = [python_for(entry.environment, options.peer_envs) for entry in entries]
        for seed in range(options.seeds):
            by_label, most = {}, math.inf
            for entry, python in zip(entries, pythons, strict=True):
                by_label[entry.label] = race(goal, entry, python, seed, 0, most)
                most = PATIENCE * by_label["Shoal"]["seconds"]
            results.setdefault(task, []).append(by_label)
            save(options.out, results)
        print(markdown(table({task: results[task]})), end="", flush=True)
    if set(options.tasks) >= set(USUAL) and options.seeds >= 3:
        replace_rows(MANUAL, HEADER, table(results))


if __name__ == "__main__":
    main()
