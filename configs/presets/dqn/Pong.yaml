# Pong on a CPU: 42 x 42 frames, a small CNN and 3-step double Q. Not comparable with papers.
steps: 500k
log_every: 20
env:
  num_envs: 16
  frame_size: 42
agent:
  rollout_length: 4
  batch_size: 128
  minibatches: 4
  n_step: 3
  double_q: true
  dueling: true
  target_every: 200
  replay_size: 100k
  replay_start: 10k
  explore_final: 0.01
  explore_share: 0.1
  learning_rate: 5e-4
  rate_decay: 0.8
  epsilon: 4e-5
  normalize_observations: true
network:
  torso: small_cnn
  hidden: [256]
  activation: relu
eval:
  every: 500k
  episodes: 4
  greedy: false
