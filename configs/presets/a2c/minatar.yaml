# MinAtar: one convolution and 128 units.
steps: 10M
log_every: 25
env:
  num_envs: 32
agent:
  rollout_length: 16
  shared_torso: true
  learning_rate: 1e-3
  rate_decay: 1
network:
  torso: tiny_cnn
  hidden: [128]
  activation: relu
eval:
  every: 500k
  episodes: 32
  greedy: false
