# Hopper: mujoco with a longer horizon and more noise, against settling for one lunge and a fall.
extends: mujoco
agent:
  # The fall comes 200 steps or more into a lunge, so a shorter horizon hardly sees its cost.
  gamma: 0.995
  gae_lambda: 0.98
network:
  log_std: 0
