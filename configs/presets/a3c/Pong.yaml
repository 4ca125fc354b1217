# Pong on a CPU: 42 x 42 frames and a small CNN. Not comparable with papers.
steps: 2M
log_every: 10
env:
  num_envs: 16
  frame_size: 42
agent:
  rollout_length: 8
  trace_lambda: 0.95
  shared_torso: true
  epsilon: 1e-8
  scale_rewards: false
network:
  torso: small_cnn
  hidden: [256]
  activation: relu
eval:
  every: 2M
  episodes: 4
  greedy: false
