# Small vector tasks, such as CartPole and Acrobot; the fallback for any environment.
extends: n_step_q/classic
agent:
  # Carried returns would scale rewards down further. This learning rate is then too high for
  # one-step targets, and with 8 workers CartPole's return stays near 130.
  carry_returns: false
