# Standard Atari, for comparing with papers: 84 x 84 frames and the Nature CNN.
steps: 10M
env:
  num_envs: 8
  frame_size: 84
agent:
  rollout_length: 128
  clip: 0.1
  entropy_bonus: 0.01
  shared_torso: true
  learning_rate: 2.5e-4
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
eval:
  every: 500k
  greedy: false
