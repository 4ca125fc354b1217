# Standard Atari, for comparing with papers: 84 x 84 frames and the Nature CNN.
steps: 10M
env:
  num_envs: 64
  frame_size: 84
  # Games that begin together stay in step, so that a short rollout may hold no reward at all.
  stagger: 800
agent:
  rollout_length: 16
  minibatches: 8
  # A short rollout cuts the traces too. With less, a point is not credited to the shot that won it.
  gae_lambda: 0.92
  epochs: 2
  entropy_bonus: 0.02
  shared_torso: true
  # With a small weight, the shared torso fits the noise in the policy gradient.
  value_weight: 6
  # A large epsilon damps the weights that few frames use, which would fit that noise too.
  learning_rate: 1.5e-3
  epsilon: 5e-4
network:
  torso: nature_cnn
  hidden: [512]
  activation: relu
# A recurrent network learns to remember only as far as a rollout's parts reach.
with_memory:
  env.num_envs: 16
  agent.rollout_length: 64
  agent.gae_lambda: 0.85
eval:
  every: 500k
  greedy: false
