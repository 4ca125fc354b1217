# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 1.5M
env:
  num_envs: 16
  frame_size: 42
agent:
  gamma: 0.985
  rollout_length: 10
  optimizer: adam
  learning_rate: 1e-3
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 1.5M
  episodes: 4
