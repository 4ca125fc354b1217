"""Make release-1.tar.xz. Run it with commit 6701b20 installed, and tests/ on PYTHONPATH.

Beside each run is NAME.json, with what its policy does on the observations of `observations`.
"""

import contextlib
import json
import os
import tarfile
import tempfile
from pathlib import Path

import jax
import numpy as np

from shoal.envs import make_env
from shoal.experiments import load, sweep, train

SMALL = {"env.num_envs": 4, "network.hidden": 8, "eval.every": 600, "eval.episodes": 4}
SMALL |= {"env": "CartPole-v1", "steps": 1500, "log_every": 2, "agent.rollout_length": 16}
AGENTS = {
    "trpo": {"adapt": {"rule": "reward", "every": 3, "smallest": 40, "largest": 64, "step": 8}},
    "ppo": {"network.memory": "lstm", "network.memory_size": 4, "schedule": "pipelined"},
    "dqn": {"agent.replay_start": 100, "agent.minibatches": 2},
    "a3c": {"workers": 1, "steps": 20_000, "eval.every": 6000},
}
PICTURES = {"env": "quirks:Pictures-v0", "network.hidden": 2, "env.kwargs.shape": [6, 7, 17]}
READINGS = {
    "hidden=[8]": {},
    "wide": {"env": "quirks:Wide-v0"},
    "board": PICTURES,
    "stack": PICTURES | {"env.kwargs.shape": [2, 6, 6, 3], "env.kwargs.dtype": "uint8"},
}


def behaviour(folder):
    """The last policy's distributions, as a list of numbers."""
    policy = load(folder, policy="last")
    space = make_env(policy.config.env).observation_space
    observations = np.random.default_rng(0).uniform(0, 3, (5, *space.shape)).astype(space.dtype)
    carry = jax.tree.map(lambda leaf: np.stack([leaf] * 5), policy.initial_carry)
    keys = jax.random.split(jax.random.key(0), 5)
    distribution = policy.agent.act(policy.state, carry, observations, keys, True)[1]
    return np.concatenate([np.ravel(leaf) for leaf in distribution]).tolist()


def interrupt(row):
    if row["step"] > 700:
        raise TimeoutError


def main():
    for ending, callback in (("finished", None), ("interrupted", interrupt)):
        for agent, own in AGENTS.items():
            with contextlib.suppress(TimeoutError):
                train(agent=agent, out=f"{agent}-{ending}", callback=callback, **SMALL | own)
        with contextlib.suppress(TimeoutError):
            vary = {"agent.max_kl": [0.003, 0.01, 0.03]}
            sweep(out=f"sweep-{ending}", vary=vary, width=2, callback=callback, **SMALL)
    for name, own in READINGS.items():
        train(agent="a2c", out=name, **SMALL | own | {"steps": 300})
    Path("hidden=[8]").rename("brackets")  # That release cannot read it, wherever it is.
    for folder in Path().iterdir():
        if (folder / "run.json").exists() and folder.name != "brackets":
            Path(f"{folder}.json").write_text(json.dumps(behaviour(folder)))


def without_plots(member):
    return None if member.name.endswith(("curve.png", "tensorboard")) else member


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("release-1.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(".", filter=without_plots)
