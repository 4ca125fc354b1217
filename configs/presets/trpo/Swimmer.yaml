# Swimmer: mujoco with a long horizon, as a good stroke pays off hundreds of steps later.
extends: mujoco
agent:
  gamma: 0.999
  # With a lower lambda or less noise, some seeds settle into a slow gait.
  gae_lambda: 1
  critic_minibatches: 16  # For --agent.critic_method=adam.
network:
  log_std: 0
