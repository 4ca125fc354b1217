# Pong on a CPU: the field alone, in 42 x 42 frames, and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  frame_size: 42
  crop_frames: true
agent:
  gamma: 0.985
  kl_decay: 0.85
  entropy_bonus: 0.04
  entropy_decay: 0.6
  critic_epochs: 2
  critic_decay: 0.68
network:
  torso: small_cnn
  hidden: [256]
  critic_width: 1
  pixel_clip: 20
eval:
  every: 500k
  episodes: 4
