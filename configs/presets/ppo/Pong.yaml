# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 800k
env:
  num_envs: 8
  frame_size: 42
agent:
  gamma: 0.985
  gae_lambda: 0.9
  epochs: 3
  minibatches: 8
  clip: 0.2
  learning_rate: 1e-3
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 800k
  episodes: 4
