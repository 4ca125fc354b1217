# Pong in minutes on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  num_envs: 8
  frame_size: 42
agent:
  rollout_length: 256
  gamma: 0.985
  gae_lambda: 0.9
  max_kl: 0.025
  kl_decay: 0.7
  cg_steps: 5
  # Light damping finds the ball sooner; later it would only fit the batch's noise.
  damping_rise: 2
  critic_minibatches: 16
  critic_rate: 1e-3
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 500k
  episodes: 4
