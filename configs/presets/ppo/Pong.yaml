# Pong on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
steps: 800k
env:
  num_envs: 16
  frame_size: 42
agent:
  rollout_length: 128
  epochs: 3
  minibatches: 8
  entropy_bonus: 0.01
  shared_torso: true
  learning_rate: 7e-4
network:
  torso: small_cnn
  hidden: [256]
  activation: relu
eval:
  every: 800k
  episodes: 4
  greedy: false
