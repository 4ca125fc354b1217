# Swimmer: mujoco with a long horizon, as a good stroke pays off hundreds of steps later.
extends: mujoco
agent:
  gamma: 0.999
  gae_lambda: 0.995
  critic_minibatches: 16  # For --agent.critic_method=adam.
