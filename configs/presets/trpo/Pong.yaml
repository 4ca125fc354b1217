# Pong on a CPU: the field alone, in 42 x 42 frames, and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  frame_size: 42
  crop_frames: true
  # With the plain step below, atari's stagger and longer traces give no better scores.
  stagger: 0
agent:
  gamma: 0.985
  gae_lambda: 0.85
  # Long steps with heavy damping. With light damping, a step mostly fits the batch's noise.
  # The step is sized with the damping counted in, so the KL itself is far below max_kl.
  max_kl: 0.18
  kl_decay: 0.85
  cg_damping: 0.6
  damping_rise: 2.4
  entropy_bonus: 0.04
  entropy_decay: 0.6
  preconditioner: none
  cg_steps: 4
  critic_epochs: 2
  critic_decay: 0.68
network:
  torso: small_cnn
  hidden: [256]
  critic_width: 1
eval:
  every: 500k
  episodes: 4
