# Standard Atari, for comparing with papers: 84 x 84 frames and the Nature CNN.
steps: 10M
env:
  num_envs: 128
  frame_size: 84
agent:
  minibatches: 32
  learning_rate: 2.5e-4
  rate_decay: 0
  explore_final: 0.001
  normalize_observations: false
  scale_rewards: false
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
  layer_norm: true
eval:
  every: 500k
