# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
steps: 200k
shortest_rollout: 4
env:
  num_envs: 16
agent:
  rollout_length: 128
  minibatches: 8
  learning_rate: 1e-3
eval:
  every: 50k
