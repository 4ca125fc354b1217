# MuJoCo: 64 x 64 tanh networks, 10 epochs of minibatches of 64.
steps: 1M
env:
  num_envs: 8
agent:
  rollout_length: 256
  epochs: 10
  minibatches: 32
eval:
  every: 100k
