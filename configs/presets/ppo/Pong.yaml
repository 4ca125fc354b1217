# Pong on a CPU: the field alone, in 42 x 42 frames, and a small CNN. Not comparable with papers.
extends: atari
steps: 500k
env:
  num_envs: 16
  frame_size: 42
  crop_frames: true
agent:
  rollout_length: 64
  gamma: 0.98
  gae_lambda: 0.8
  epochs: 3
  minibatches: 8
  clip: 0.2
  entropy_bonus: 0.03
  # With a small weight, the shared torso fits the noise in the policy gradient.
  value_weight: 8
  learning_rate: 1e-3
  rate_decay: 0.8
  epsilon: 3e-4
network:
  torso: small_cnn
  hidden: [256]
eval:
  every: 500k
  episodes: 4
