# Atari as in Mnih et al. 2016: 84 x 84 frames, its small CNN, one game in each worker.
extends: n_step_q/atari
