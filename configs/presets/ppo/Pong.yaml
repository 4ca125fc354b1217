# Pong on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 800k
env:
  num_envs: 16
  frame_size: 42
agent:
  epochs: 3
  minibatches: 8
  clip: 0.2
  learning_rate: 7e-4
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 800k
  episodes: 4
