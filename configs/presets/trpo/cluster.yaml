# mujoco for many machines: a step on one minibatch never takes more than 10 all-reduces.
extends: mujoco
agent:
  # The line search tries three lengths in its one round trip, and no more.
  max_backtracks: 2
  backtrack_ratio: 0.7
