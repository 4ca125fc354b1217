# MuJoCo: 64 x 64 tanh networks, one step on every 128 rows.
steps: 1M
log_every: 25
env:
  num_envs: 16
agent:
  rollout_length: 8
  entropy_bonus: 0
  learning_rate: 7e-4
  rate_decay: 1
eval:
  every: 100k
