"""Time an SB3 agent on one piece of work. Run by peers.py, in its own environment."""

import json
import sys
import time
from importlib.metadata import version
from typing import Any

import ale_py
import gymnasium
import torch
from sb3_contrib import TRPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

gymnasium.register_envs(ale_py)


def steps_per_second(work: dict[str, Any]) -> float:
    torch.set_num_threads(work["peer_threads"])
    vector = SubprocVecEnv if work["peer_subprocesses"] else DummyVecEnv
    if work["frames"]:
        envs = make_atari_env("ale_py:PongNoFrameskip-v4", work["num_envs"], 0, vec_env_cls=vector)
        envs, policy = VecFrameStack(envs, 4), "CnnPolicy"
    else:
        envs = make_vec_env(work["env"], work["num_envs"], 0, vec_env_cls=vector)
        envs, policy = VecNormalize(envs), "MlpPolicy"
    algorithm, settings = {
        "trpo": (
            TRPO,
            {
                "batch_size": work["minibatch"],
                "n_critic_updates": work["epochs"],
                "cg_max_steps": work["cg_steps"],
                "sub_sampling_factor": work["stride"],
                "policy_kwargs": {"share_features_extractor": False},
            },
        ),
        "ppo": (PPO, {"batch_size": work["minibatch"], "n_epochs": work["epochs"]}),
        "a2c": (A2C, {}),
    }[work["agent"]]
    model = algorithm(
        policy, envs, n_steps=work["rollout_length"], device="cpu", seed=0, **settings
    )
    batch = work["num_envs"] * work["rollout_length"]
    model.learn(batch)
    start = time.perf_counter()
    model.learn(batch * work["peer_updates"], reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    envs.close()
    return batch * work["peer_updates"] / seconds


if __name__ == "__main__":
    speed = steps_per_second(json.loads(sys.argv[1]))
    versions = {name: version(name) for name in ("stable-baselines3", "sb3-contrib", "torch")}
    print(json.dumps({"steps_per_second": speed, "versions": versions}))
