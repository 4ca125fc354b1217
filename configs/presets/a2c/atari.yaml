# Standard Atari, for comparing with papers: 84 x 84 frames and the Nature CNN.
steps: 10M
log_every: 25
env:
  num_envs: 16
  frame_size: 84
agent:
  shared_torso: true
  rate_decay: 1
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
eval:
  every: 500k
  greedy: false
