# Standard Atari, for comparing with papers: 84 x 84 frames and the IMPALA ResNet.
steps: 10M
schedule: pipelined
log_every: 10
env:
  num_envs: 32
  frame_size: 84
agent:
  shared_torso: true
network:
  torso: resnet
  hidden: [256]
  activation: relu
eval:
  every: 500k
  greedy: false
