# Walker2d: mujoco with a longer horizon, and a penalty on entropy that grows over the run.
extends: mujoco
agent:
  gamma: 0.995  # With a shorter horizon, some seeds settle for one lunge and a fall.
  # Left alone, the action noise stays wide. The gait then has to survive it, and so is slow, and
  # the likeliest actions lead to states that training has hardly seen.
  entropy_bonus: 0.005
  entropy_fall: 0.035
