# Pong on a CPU: the field alone, in 42 x 42 frames, and a small CNN. Not comparable with papers.
extends: atari
steps: 1M
env:
  num_envs: 64
  frame_size: 42
  crop_frames: true
agent:
  minibatches: 16
  trace_lambda: 0.8
  learning_rate: 1e-3
  rate_decay: 0.8
  explore_final: 0.01
  normalize_observations: true
network:
  torso: small_cnn
  hidden: [256]
eval:
  episodes: 4
