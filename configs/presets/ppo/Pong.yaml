# Pong on a CPU: the field alone, in 42 x 42 frames, and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  frame_size: 42
  crop_frames: true
agent:
  gamma: 0.985
  epochs: 3
  entropy_bonus: 0.025
  entropy_decay: 0.7
  value_weight: 8
  learning_rate: 3e-3
  rate_decay: 0.8
  epsilon: 1.5e-3
network:
  torso: small_cnn
  hidden: [256]
  pixel_clip: 20
eval:
  episodes: 4
