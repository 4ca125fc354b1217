# MinAtar: one convolution and 128 units.
steps: 10M
log_every: 5
env:
  num_envs: 128
agent:
  minibatches: 32
  normalize_observations: false
network:
  torso: tiny_cnn
  hidden: [128]
  activation: relu
  layer_norm: true
eval:
  every: 500k
  episodes: 32
