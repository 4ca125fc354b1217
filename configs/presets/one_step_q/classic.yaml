# Small vector tasks, such as CartPole and Acrobot; the fallback for any environment.
extends: n_step_q/classic
agent:
  learning_rate: 1e-3  # One-step targets need a lower rate than n-step ones, with many workers.
