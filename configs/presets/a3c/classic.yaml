# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
steps: 300k
env:
  num_envs: 8
agent:
  rollout_length: 16
  entropy_bonus: 0.003
  learning_rate: 1e-3
eval:
  every: 25k
