# HalfCheetah: mujoco with less noise, as wild early actions can leave it running on its back.
extends: mujoco
agent:
  gamma: 0.98
  learning_rate: 1.5e-4
network:
  log_std: -1.2
