# MinAtar: one convolution and 128 units.
steps: 5M
env:
  num_envs: 64
agent:
  rollout_length: 64
  max_kl: 0.02
  kl_decay: 0.8
  entropy_bonus: 0.01
  critic_epochs: 2
  critic_minibatches: 8
network:
  torso: tiny_cnn
  hidden: [128]
  activation: relu
eval:
  every: 500k
  episodes: 32
  greedy: false
