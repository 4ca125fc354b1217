# Small tasks with continuous actions, such as Pendulum.
steps: 20k
log_every: 25
env:
  num_envs: 4
agent:
  rollout_length: 2
  minibatches: 8
  learning_rate: 1e-3
  critic_rate: 1e-3
  replay_size: 200k
network:
  activation: relu
  log_std: 0
eval:
  every: 2k
  episodes: 32
