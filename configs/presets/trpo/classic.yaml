# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
steps: 200k
env:
  num_envs: 16
agent:
  rollout_length: 128
  kl_decay: 0.9
  critic_epochs: 10
eval:
  every: 50k
