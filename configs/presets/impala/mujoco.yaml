# Continuous control: 64 x 64 tanh networks, and one step on every 512 rows.
steps: 1M
log_every: 10
shortest_rollout: 16
env:
  num_envs: 32
  stagger: 1000
agent:
  rollout_length: 16
  # With a shorter horizon or less noise, Hopper settles for standing still or for one lunge.
  gamma: 0.995
  trace_lambda: 1
  entropy_bonus: 0
  value_weight: 2
  optimizer: adam
  learning_rate: 2e-3
  rate_decay: 1
network:
  log_std: 0
# With more motors, each one's noise hides what the others do.
many_actions:
  agent.trace_lambda: 0.9
  network.log_std: -1
eval:
  every: 100k
