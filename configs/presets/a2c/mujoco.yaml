# Continuous control: 64 x 64 tanh networks, one step on every 256 rows.
steps: 1M
log_every: 25
shortest_rollout: 16
env:
  num_envs: 16
agent:
  rollout_length: 16
  gae_lambda: 0.95
  entropy_bonus: 0
  optimizer: adam
  learning_rate: 1e-3
  rate_decay: 1
network:
  log_std: -1
eval:
  every: 100k
