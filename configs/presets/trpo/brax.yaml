# Brax: a preconditioned solve for both networks, on many environments with short rollouts.
steps: 10M
env:
  num_envs: 256
agent:
  rollout_length: 32
  max_kl: 0.02
  kl_decay: 0.8
  preconditioner: kronecker
  cg_steps: 5
  fisher_stride: 1
  lengths_at_once: 3
  critic_method: gauss_newton
  # For --agent.critic_method=adam.
  critic_epochs: 10
  critic_decay: 0.8
eval:
  every: 1M
