# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
steps: 300k
log_every: 10
shortest_rollout: 2
env:
  num_envs: 16
agent:
  rollout_length: 16
  entropy_bonus: 0.003
  learning_rate: 1e-3
  rate_decay: 1
eval:
  every: 50k
