"""What Stable-Baselines3, sb3-contrib and CleanRL call the agents' settings.

A name can stand for different settings in different agents. Some are only the nearest that there
is: `batch_size` is a minibatch's size in SB3's PPO, where Shoal has their number.
"""

OTHER_NAMES: dict[str, tuple[str, ...]] = {
    "rollout_length": ("n_steps", "num_steps", "train_freq", "train_frequency"),
    "learning_rate": ("lr", "learning_rate", "policy_lr"),
    "rate_decay": ("anneal_lr",),
    "entropy_bonus": ("ent_coef",),
    "value_weight": ("vf_coef",),
    "max_gradient_norm": ("max_grad_norm",),
    "optimizer": ("use_rms_prop",),
    "epsilon": ("rms_prop_eps",),
    "normalize_observations": ("normalize", "norm_obs"),
    "scale_rewards": ("norm_reward",),
    "shared_torso": ("share_features_extractor",),
    "trace_lambda": ("gae_lambda",),
    # PPO
    "epochs": ("n_epochs", "update_epochs"),
    "minibatches": ("num_minibatches", "batch_size", "gradient_steps"),
    "clip": ("clip_range", "clip_coef"),
    "value_clip": ("clip_range_vf", "clip_vloss"),
    "stop_kl": ("target_kl",),
    # TRPO, whose only learning rate is its critic's
    "max_kl": ("target_kl",),
    "cg_steps": ("cg_max_steps",),
    "fisher_stride": ("sub_sampling_factor",),
    "max_backtracks": ("line_search_max_iter",),
    "backtrack_ratio": ("line_search_shrinking_factor",),
    "critic_epochs": ("n_critic_updates",),
    "critic_minibatches": ("batch_size",),
    "critic_rate": ("lr", "learning_rate", "q_lr"),
    # The Q-learners
    "batch_size": ("batch_size",),
    "replay_size": ("buffer_size",),
    "replay_start": ("learning_starts",),
    "target_every": ("target_update_interval", "target_network_frequency"),
    "explore_final": ("exploration_final_eps", "end_e"),
    "explore_share": ("exploration_fraction",),
    "n_step": ("n_steps",),
    # SAC
    "temperature": ("ent_coef", "alpha"),
    "tune_temperature": ("autotune",),
}
