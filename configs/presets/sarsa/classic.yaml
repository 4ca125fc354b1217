# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
extends: one_step_q/classic
