# Small vector tasks, such as CartPole and Acrobot; the fallback for any environment.
steps: 500k
log_every: 25
env:
  num_envs: 16
agent:
  target_every: 50
  double_q: true
  dueling: true
  optimizer: adam
  learning_rate: 2e-3
  explore_share: 0.2
network:
  activation: relu
eval:
  every: 20k
