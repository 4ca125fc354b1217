# Small vector tasks, such as CartPole and Acrobot, and any other with discrete actions.
steps: 600k
log_every: 25
env:
  num_envs: 32
agent:
  # With ReLUs, or a slower target, CartPole's cart often drifts off after some 120 steps.
  target_every: 15
  double_q: true
  dueling: true
  scale_rewards: true
  optimizer: adam
  learning_rate: 3e-3
  explore_share: 0.2
eval:
  every: 40k
  episodes: 32
