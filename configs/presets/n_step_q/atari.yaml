# Atari as in Mnih et al. 2016: 84 x 84 frames, its small CNN, one game in each worker.
steps: 80M
log_every: 200
env:
  num_envs: 1
  frame_size: 84
agent:
  explore_share: 0.0125
  # The paper's 0.1 and 40 are for a sum over 5 steps, and the loss here is their mean.
  epsilon: 4e-3
  max_gradient_norm: 8
  normalize_observations: false
network:
  torso: a3c_cnn
  hidden: [256]
  activation: relu
eval:
  every: 1M
