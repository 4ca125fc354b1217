"""Answering all unknown settings at once, and other libraries' names with Shoal's."""

from collections.abc import Mapping, Sequence

from ..envs import InputError, nearest
from .values import Field

OTHER_NAMES = {
    "steps": ("total_timesteps", "n_timesteps", "timesteps"),
    "agent.name": ("algo", "algorithm"),
    "env.name": ("env_id", "gym_id"),
    "env.num_envs": ("n_envs",),
    "env.kwargs": ("env_kwargs",),
    "env.wrappers": ("env_wrapper", "wrapper_class"),
    "network.torso": ("policy",),
    "network.hidden": ("net_arch", "policy_kwargs"),
    "network.activation": ("activation_fn",),
    "network.log_std": ("log_std_init",),
    "eval.every": ("eval_freq",),
    "eval.episodes": ("n_eval_episodes", "eval_episodes"),
    "eval.greedy": ("deterministic",),
    "log_every": ("log_interval",),
    "keep_every": ("save_freq",),
    "start_from": ("trained_agent",),
    "stop.score": ("reward_threshold",),
}
"""Those of Stable-Baselines3, its zoo and CleanRL. The agents' own are in `shoal.agents`."""


def unknown_settings(
    names: Sequence[str], own: Mapping[str, Field], of_all: Mapping[str, Field], what: str, see: str
) -> InputError:
    """`own` are the settings that could have been given, and `of_all` those of every agent."""
    is_foreign = any(_bare(names[0]) in field.setting.other_names for field in own.values())
    if len(names) == 1 and not is_foreign:
        return InputError.unknown(what, names[0], own, see)
    lines = []
    for name in names:
        if key := _translated(name, own):
            answer = f"use {key}. {own[key].setting.help}"
        elif key := _translated(name, of_all):
            answer = f"this agent has no such setting. {key} belongs to another agent."
        else:
            answer = f"did you mean {key}?" if (key := nearest(name, own)) else "there is none."
        lines.append(f"  {name}: {answer}")
    return InputError("\n".join([f"unknown {what}{'s' * (len(names) > 1)}. {see}", *lines]))


def _translated(name: str, fields: Mapping[str, Field]) -> str | None:
    """Its own name without the section comes first, unless another setting claims that name."""
    bare = _bare(name)
    claiming = [key for key, field in fields.items() if bare in field.setting.other_names]
    namesakes = [key for key in fields if key.rpartition(".")[2] == bare]
    # SB3's n_steps is PPO's rollout_length, but DQN's n_step.
    both = [key for key in claiming if key.rpartition(".")[2] in (bare, bare.removesuffix("s"))]
    return next(iter(both + claiming + namesakes), None)


def _bare(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").lower()
