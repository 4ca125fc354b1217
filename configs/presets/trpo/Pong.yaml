# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  frame_size: 42
agent:
  critic_rate: 1e-3
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 500k
  episodes: 4
