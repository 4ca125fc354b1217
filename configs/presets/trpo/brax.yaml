# Brax: the solve of the mujoco preset, on many environments with short rollouts.
extends: mujoco
steps: 10M
env:
  num_envs: 256
agent:
  rollout_length: 32
eval:
  every: 1M
