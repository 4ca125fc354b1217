# MuJoCo: 256 x 256 ReLU networks, and a gradient step on 256 transitions for every step.
steps: 1M
log_every: 50
env:
  num_envs: 4
agent:
  rollout_length: 2
  minibatches: 8
  critic_rate: 1e-3
  replay_start: 5k
network:
  hidden: [256, 256]
  activation: relu
  log_std: 0
eval:
  every: 25k
