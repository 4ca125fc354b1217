"""`evaluate`: score a saved policy on fresh episodes."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from ..configs.run_config import Field
from ..configs.values import parse_value
from ..envs import Setting
from ..launch.evaluation import Evaluator
from ..launch.seeds import Stream, env_seeds
from .loading import Which, read_saved_policy
from .video import record, video_path

OPTIONS = {
    "episodes": Field(int, 10, Setting("Episodes to play.", 1, at_most=100_000)),
    "policy": Field(Which, "best", Setting("The best in training's evaluations, or the last.")),
    "greedy": Field(bool, None, Setting("Take the likeliest action; by default as in training.")),
    "seed": Field(int, 0, Setting("Another value gives other episodes.", 0)),
    "video": Field(str, None, Setting("Also film an episode, to this .mp4 or .gif file.")),
}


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

    def parsed(name: str, value: Any) -> Any:
        return parse_value(name, value, OPTIONS[name].type, OPTIONS[name].setting)

    episodes, seed = parsed("episodes", episodes), parsed("seed", seed)
    film = None if video is None else video_path(parsed("video", video))
    (config, agent, env), state, which, step = read_saved_policy(run, policy, network)
    likeliest = parsed("greedy", config.eval.greedy if greedy is None else greedy)
    *seeds, spare = env_seeds(config.seed, Stream.TEST, seed, episodes + 1)
    filmed = {}
    if film:
        score = record(film, agent, env, state, likeliest, spare, config.eval.max_steps)
        filmed = {"video": str(film), "video_return": score}
    returns = Evaluator(agent, env, likeliest, config.eval.max_steps).returns(
        state, np.array(seeds)
    )
    return {
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "returns": returns.tolist(),
        "policy": which,
        "step": step,
        "greedy": likeliest,
        **filmed,
    }
