# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 750k
env:
  frame_size: 42
agent:
  gae_lambda: 0.93
  max_kl: 0.025
  kl_decay: 0.41
  preconditioner: none
  cg_steps: 5
  # Light damping finds the ball sooner; later it would only fit the batch's noise.
  damping_rise: 1.9
  critic_rate: 1e-3
  critic_decay: 0.68
network:
  torso: small_cnn
  hidden: [256]
  critic_width: 1
eval:
  every: 750k
  episodes: 4
