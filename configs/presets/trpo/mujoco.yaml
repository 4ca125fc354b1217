# MuJoCo: 64 x 64 tanh networks, and a preconditioned solve for both. An update has 10 all-reduces.
steps: 1M
env:
  num_envs: 8
agent:
  rollout_length: 256
  max_kl: 0.02
  kl_decay: 0.8
  preconditioner: kronecker
  cg_steps: 5
  fisher_stride: 1
  lengths_at_once: 3
  critic_method: gauss_newton
  # For --agent.critic_method=adam.
  critic_epochs: 10
  critic_minibatches: 4
  critic_decay: 0.8
eval:
  every: 100k
