# Standard Atari, for comparing with papers: 84 x 84 frames, the Nature CNN and a narrower critic.
steps: 10M
env:
  num_envs: 64
  frame_size: 84
  # Games that begin together stay in step, so that a short rollout may hold no reward at all.
  stagger: 800
agent:
  rollout_length: 16
  # A short rollout cuts the traces too. With less, a point is not credited to the shot that won it.
  gae_lambda: 0.93
  # The step is sized with the damping counted in, so the KL itself is well below this.
  max_kl: 0.05
  kl_decay: 0.7
  cg_damping: 0.4
  entropy_bonus: 0.03
  preconditioner: kronecker
  cg_steps: 3
  # Short rollouts lean on the critic.
  critic_epochs: 3
  critic_minibatches: 8
  critic_rate: 1e-3
  critic_decay: 0.5
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
  critic_width: 0.5
# A recurrent network learns to remember only as far as a rollout's parts reach.
with_memory:
  env.num_envs: 16
  agent.rollout_length: 64
  agent.gae_lambda: 0.85
eval:
  every: 500k
  greedy: false
