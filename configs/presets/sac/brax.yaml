# Brax on a GPU: 128 environments, and a gradient step on 512 transitions for every 4 steps.
extends: mujoco
steps: 2M
log_every: 100
env:
  num_envs: 128
agent:
  rollout_length: 1
  minibatches: 32
  batch_size: 512
eval:
  every: 100k
