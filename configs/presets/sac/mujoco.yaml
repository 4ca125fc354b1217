# Continuous control: 256 x 256 ReLU networks, and a gradient step for every step.
steps: 1M
log_every: 25
env:
  num_envs: 4
agent:
  rollout_length: 4
  minibatches: 16
  learning_rate: 1e-3
  critic_rate: 1e-3
  temperature: 0.2
  replay_start: 5k
  normalize_observations: true
network:
  hidden: [256, 256]
  activation: relu
  log_std: 0
eval:
  every: 25k
