# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
extends: n_step_q/classic
agent:
  learning_rate: 1e-3  # One-step targets need a lower rate than n-step ones, with many workers.
