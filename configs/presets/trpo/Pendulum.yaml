# Pendulum: classic with a short horizon.
extends: classic
agent:
  rollout_length: 64
  gamma: 0.95
  gae_lambda: 0.9
  max_kl: 0.02
