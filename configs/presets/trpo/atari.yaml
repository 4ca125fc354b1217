# Standard Atari, for comparing with papers: 84 x 84 frames and the Nature CNN.
steps: 10M
env:
  num_envs: 16
  frame_size: 84
agent:
  rollout_length: 128
  gae_lambda: 0.92
  max_kl: 0.025
  kl_decay: 0.8
  entropy_bonus: 0.01
  # Heavy damping: with far more parameters than rows, a light one fits the batch's noise.
  cg_damping: 1.0
  cg_steps: 5
  critic_epochs: 2
  critic_minibatches: 8
  critic_rate: 2.5e-4
  critic_decay: 0.5
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
eval:
  every: 500k
  greedy: false
