# mujoco for up to 16 machines: no update can take more than 10 all-reduces.
extends: mujoco
env:
  num_envs: 16
network:
  log_std: 0.2  # With less noise at first, Hopper often settles for one lunge.
agent:
  rollout_length: 128
  entropy_bonus: 0.001
  # The line search tries three lengths in its one round trip, and no more.
  max_backtracks: 2
  backtrack_ratio: 0.7
