"""What a user of sb3-contrib would write for 100k steps of TRPO on CartPole."""

from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

envs = VecNormalize(make_vec_env("CartPole-v1", 16, seed=0))
TRPO("MlpPolicy", envs, n_steps=128, seed=0).learn(100_000).save("trpo")
