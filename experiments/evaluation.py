"""`evaluate`: score a saved policy on fresh episodes."""

import logging
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from ..configs import (
    RunConfig,
    WhichPolicy,
    flatten,
    from_settings,
    inherited_settings,
    parse_settings,
    passed_again,
    to_settings,
)
from ..envs import INFO_PREFIX, Env, InputError, make_env, require_finite
from ..launch import Stream, env_seeds
from ..launch.evaluation import EvaluationRules, Evaluator, means_of
from .evaluation_options import FIELDS, can_change
from .loading import Saved, read_saved_policy
from .runs.stored_spaces import Spaces
from .video import prepare_to_draw, record, video_path


def evaluate(
    run: str | Path,
    *,
    episodes: int = 10,
    policy: WhichPolicy | str = "best",
    greedy: bool | None = None,
    seed: int = 0,
    video: str | Path | None = None,
    network: nn.Module | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Play whole episodes with a run's policy, and return what `shoal evaluate --json` prints.

    The episodes come from a random stream that neither training nor its evaluations use. A sweep
    stands for its best trial. The folder is only read. `policy` and `network` are as for `load`.

    `settings` change the environment, which must keep its spaces:
    `evaluate(run, env={"kwargs": {"radius": 0.05}})`, or `evaluate(run, env="Other-v0")`.
    """
    episodes = FIELDS["episodes"].parse("episodes", episodes)
    seed = FIELDS["seed"].parse("seed", seed)
    film = None if video is None else video_path(FIELDS["video"].parse("video", video))
    if film:
        prepare_to_draw()
    changes = flatten(settings)
    for key in (key for key in changes if not can_change(key)):
        raise InputError(
            f"evaluate takes no {key}. Of a run's settings it takes eval.max_steps, and those of "
            "env but for num_envs."
        )
    _, agent, _, state, which, step = saved = read_saved_policy(run, policy, network)
    config, env = _changed(saved, parse_settings(passed_again(saved.config.env.name, changes)))
    likeliest = FIELDS["greedy"].parse("greedy", config.eval.greedy if greedy is None else greedy)
    *seeds, spare = env_seeds(config.seed, Stream.TEST, seed, episodes + 1)
    filmed = {}
    if film:
        score = record(film, agent, env, state, likeliest, spare, config.eval.max_steps)
        filmed = {"video": str(film), "video_return": score}
    rules = EvaluationRules(likeliest, config.eval.max_steps, logging.getLogger("shoal").info)
    played = Evaluator(agent, env, rules).episodes(state, [np.array(seeds)])
    (returns,), (lengths,), means = (
        played["episode_return"],
        played["episode_length"],
        means_of(played, 0),
    )
    require_finite(env.name, "reward", returns)
    return {
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "returns": returns.tolist(),
        "mean_length": means["episode_length"],
        "lengths": lengths.astype(int).tolist(),
        **{name: mean for name, mean in means.items() if name.startswith(INFO_PREFIX)},
        "env": str(config.env.name),
        "policy": which,
        "step": step,
        "greedy": likeliest,
        **filmed,
    }


def _changed(saved: Saved, changes: dict[str, Any]) -> tuple[RunConfig, Env]:
    """The config and the environment in which the policy is to play."""
    config = saved.config
    if changes:
        kept = inherited_settings(to_settings(config), changes)
        # How it was trained need not suit the new environment.
        config = from_settings({key: v for key, v in kept.items() if _bears_on_play(key)} | changes)
    env = make_env(config.env)
    if differences := Spaces.of(env).differences(saved.spaces):
        raise InputError(
            f"the policy does not fit {config.env.name}: {'; '.join(differences[:4])}. "
            "Evaluate it in the spaces in which it was trained."
        )
    return config, env


def _bears_on_play(key: str) -> bool:
    return key == "seed" or key.startswith(("env.", "eval."))
