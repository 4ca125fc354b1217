# Small vector tasks, such as CartPole and Acrobot; the fallback for any environment.
extends: one_step_q/classic
