# MinAtar: one convolution and 128 units.
steps: 10M
env:
  num_envs: 64
agent:
  rollout_length: 128
  minibatches: 8
  entropy_bonus: 0.01
  shared_torso: true
  learning_rate: 2e-3
network:
  torso: tiny_cnn
  hidden: [128]
  activation: relu
eval:
  every: 500k
  episodes: 32
  greedy: false
