# Small vector tasks, such as CartPole and Acrobot; the fallback for any environment.
extends: n_step_q/classic
