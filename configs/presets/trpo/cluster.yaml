# mujoco for several machines: an update takes at most 30 round trips.
extends: mujoco
env:
  num_envs: 16
network:
  log_std: 0.2  # With less noise at first, Hopper often settles for one lunge.
agent:
  rollout_length: 128
  gae_lambda: 0.97  # The critic takes few steps, so it is trusted less.
  entropy_bonus: 0.001
  # There are 4 more: 2 for normalisers and advantages, 1 for the gradient and 1 for the counts.
  cg_steps: 10
  max_backtracks: 3
  backtrack_ratio: 0.7
  critic_epochs: 5
  critic_minibatches: 2
  critic_rate: 4e-3
