# HalfCheetah: mujoco with less damping, which otherwise sets the step in place of the trust region.
extends: mujoco
agent:
  # Walker2d learns worse with these, so they are not the mujoco preset's.
  cg_damping: 0.02
  critic_damping: 0.002
