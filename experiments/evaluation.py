"""`evaluate`: score a saved policy on fresh episodes."""

import logging
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from ..envs import require_finite
from ..launch import Stream, env_seeds
from ..launch.evaluation import EvaluationRules, Evaluator
from .evaluation_options import FIELDS, Which
from .loading import read_saved_policy
from .video import prepare_to_draw, record, video_path


def evaluate(
    run: str | Path,
    *,
    episodes: int = 10,
    policy: Which = "best",
    greedy: bool | None = None,
    seed: int = 0,
    video: str | Path | None = None,
    network: nn.Module | None = None,
) -> dict[str, Any]:
    """Play whole episodes with a run's policy, and return what `shoal evaluate --json` prints.

    The episodes come from a random stream that neither training nor its evaluations use. A sweep
    stands for its best trial. The folder is only read. `network` is as for `load`.
    """
    episodes = FIELDS["episodes"].parse("episodes", episodes)
    seed = FIELDS["seed"].parse("seed", seed)
    film = None if video is None else video_path(FIELDS["video"].parse("video", video))
    if film:
        prepare_to_draw()
    (config, agent, env), state, which, step = read_saved_policy(run, policy, network)
    likeliest = FIELDS["greedy"].parse("greedy", config.eval.greedy if greedy is None else greedy)
    *seeds, spare = env_seeds(config.seed, Stream.TEST, seed, episodes + 1)
    filmed = {}
    if film:
        score = record(film, agent, env, state, likeliest, spare, config.eval.max_steps)
        filmed = {"video": str(film), "video_return": score}
    rules = EvaluationRules(likeliest, config.eval.max_steps, logging.getLogger("shoal").info)
    (returns,) = Evaluator(agent, env, rules).returns(state, [np.array(seeds)])
    require_finite(env.name, "reward", returns)
    return {
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "returns": returns.tolist(),
        "policy": which,
        "step": step,
        "greedy": likeliest,
        **filmed,
    }
