"""PufferLib's PPO, from one of the configs in its package, on a Gymnasium environment."""

import collections
import functools
import os
import statistics
import sys
from typing import Any

import gymnasium
import numpy as np
import protocol
import pufferlib
import torch
from pufferlib import emulation, models, pufferl, vector


def make(name: str, buf: Any = None, seed: int = 0) -> Any:
    """In place of its own makers, which fail on the versions that it requires."""
    env = gymnasium.make(name)
    if not isinstance(env.action_space, gymnasium.spaces.Box):
        return emulation.GymnasiumPufferEnv(pufferlib.EpisodeStats(env), buf=buf)
    env = gymnasium.wrappers.NormalizeObservation(pufferlib.EpisodeStats(pufferlib.ClipAction(env)))
    env = gymnasium.wrappers.TransformObservation(env, lambda x: np.clip(x, -10, 10))
    return emulation.GymnasiumPufferEnv(gymnasium.wrappers.NormalizeReward(env), buf=buf)


if __name__ == "__main__":
    work = protocol.work()
    setup = work["setup"]
    sys.argv[1:] = setup["flags"]  # Its config is read from the command line.
    protocol.announce("pufferlib", "torch")
    torch.manual_seed(work["seed"])
    torch.set_num_threads(setup["threads"])
    config = pufferl.load_config(setup["config"])
    workers = {"num_workers": len(os.sched_getaffinity(0)), "overwork": True}
    env = functools.partial(make, work["env"].replace("-v5", "-v4"))
    envs = vector.make(env, **config["vec"] | workers)
    policy = models.Default(envs.driver_env)
    if config["train"]["use_rnn"]:
        policy = models.LSTMWrapper(envs.driver_env, policy)
    own = {"env": work["env"], "seed": 1000 * work["seed"], "device": "cpu"}
    trainer = pufferl.PuffeRL(config["train"] | own, envs, policy)
    returns = collections.deque(maxlen=100)
    while True:
        returns.extend(trainer.evaluate().pop("episode_return", ()))
        trainer.train()
        protocol.progress(trainer.global_step, statistics.fmean(returns) if returns else None)
