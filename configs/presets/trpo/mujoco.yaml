# MuJoCo: 64 x 64 tanh networks, with the trust region and the critic's rate annealed.
steps: 1M
env:
  num_envs: 8
agent:
  rollout_length: 256
  max_kl: 0.02
  kl_decay: 0.8
  cg_steps: 15
  fisher_stride: 1
  critic_epochs: 10
  critic_minibatches: 4
  critic_decay: 0.8
eval:
  every: 100k
