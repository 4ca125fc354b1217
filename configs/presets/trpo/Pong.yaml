# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 700k
env:
  frame_size: 42
agent:
  gamma: 0.98
  max_kl: 0.03
  cg_steps: 5
  critic_rate: 1e-3
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 350k
  episodes: 4
