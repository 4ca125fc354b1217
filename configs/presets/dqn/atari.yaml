# Standard Atari: 84 x 84 frames, the Nature CNN, a gradient step for every 4 steps. Needs 7.2 GB.
steps: 10M
log_every: 100
env:
  num_envs: 8
  frame_size: 84
agent:
  rollout_length: 4
  minibatches: 8
  replay_size: 1M
  replay_start: 50k
  explore_final: 0.01
  rate_decay: 0
  epsilon: 1.5e-4
  normalize_observations: false
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
eval:
  every: 500k
  greedy: false
