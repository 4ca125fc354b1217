# Brax: many environments with short rollouts, which suits an accelerator.
steps: 10M
env:
  num_envs: 256
agent:
  rollout_length: 32
  epochs: 4
  minibatches: 16
  learning_rate: 1e-3
eval:
  every: 1M
