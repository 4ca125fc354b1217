steps: 3000
seed: 0
devices: 1
schedule: sync
log_every: 20
checkpoint_seconds: 60.0
env:
  name: probes:Match-v0
  backend: gymnasium
  num_envs: 8
  max_episode_steps: 0
  threads: 0
  subprocesses: auto
  frame_size: 84
  sticky_actions: 0.0
  episodic_life: true
  clip_rewards: true
agent:
  name: trpo
  rollout_length: 16
  gamma: 0.99
  gae_lambda: 0.95
  max_kl: 0.01
  kl_decay: 0.9
  entropy_bonus: 0.0
  cg_steps: 10
  cg_damping: 0.1
  damping_rise: 0.0
  cg_tolerance: 0.001
  fisher_stride: 4
  max_backtracks: 10
  backtrack_ratio: 0.8
  critic_epochs: 2
  critic_minibatches: 4
  critic_rate: 0.001
  critic_decay: 0.0
  normalize_observations: true
  scale_rewards: true
  chunk_size: 0
network:
  torso: auto
  hidden:
  - 8
  activation: tanh
actors:
  count: 0
  device: learner
  lag: 1
  freshest: false
eval:
  every: 3000
  episodes: 4
  greedy: true
  max_steps: 100000
