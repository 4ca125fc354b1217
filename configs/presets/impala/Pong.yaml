# Pong on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
extends: atari
steps: 2M
env:
  num_envs: 16
  frame_size: 42
agent:
  rollout_length: 8
  trace_lambda: 0.95
  learning_rate: 7e-4
  scale_rewards: false
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 2M
  episodes: 4
