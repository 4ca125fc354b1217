# Pong on a CPU: 42 x 42 frames, a small CNN and 3-step double Q. Not comparable with papers.
steps: 500k
log_every: 5
env:
  num_envs: 16
  frame_size: 42
agent:
  # Ape-X's batch. It learns from as few steps as one of 128, with a quarter of the all-reduces.
  rollout_length: 16
  batch_size: 512
  minibatches: 4
  n_step: 3
  double_q: true
  dueling: true
  target_every: 50
  replay_size: 100k
  replay_start: 10k
  explore_final: 0.01
  explore_share: 0.1
  learning_rate: 1e-3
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
