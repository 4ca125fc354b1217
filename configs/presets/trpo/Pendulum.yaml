# Pendulum: classic with a short horizon, and rollouts as long as its episodes.
extends: classic
env:
  num_envs: 8
agent:
  # Episodes all start together, so a shorter rollout would often hold no swing-up at all.
  rollout_length: 200
  gamma: 0.95
  gae_lambda: 0.9
  max_kl: 0.02
  critic_minibatches: 8
  critic_rate: 3e-3
