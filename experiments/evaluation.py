"""`evaluate`: score a saved policy on fresh episodes."""

from pathlib import Path
from typing import Any, Literal

from ..configs.run_config import Field
from ..configs.values import parse_value
from ..envs import InputError, Setting
from ..launch.evaluation import Evaluator
from ..launch.seeds import Stream, env_seeds
from . import checkpoints
from .experiment import Experiment
from .run_folder import RunFolder

OPTIONS = {
    "episodes": Field(int, 10, Setting("Episodes to play.", 1, at_most=100_000)),
    "policy": Field(
        Literal["best", "last"], "best", Setting("The best in training's evaluations, or the last.")
    ),
    "greedy": Field(bool, None, Setting("Take the likeliest action; by default as in training.")),
    "seed": Field(int, 0, Setting("Another value gives other episodes.", 0)),
}


def evaluate(
    run: str | Path,
    *,
    episodes: int = 10,
    policy: Literal["best", "last"] = "best",
    greedy: bool | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Play whole episodes with a run's policy, and return what `shoal evaluate --json` prints.

    The episodes come from a random stream that neither training nor its evaluations use. A run
    that has had no evaluation has only its last policy. The folder is only read.
    """
    folder = RunFolder(run)
    config = folder.read_config()
    given = {"episodes": episodes, "policy": policy, "seed": seed}
    given["greedy"] = config.eval.greedy if greedy is None else greedy
    options = {
        name: parse_value(name, given[name], field.type, field.setting)
        for name, field in OPTIONS.items()
    }
    checkpoint = checkpoints.load_latest(folder.checkpoints)
    if checkpoint is None:
        raise InputError(f"{folder.path} has no checkpoint yet. Train it further with --resume.")
    experiment, record = Experiment.build(config), checkpoint.record
    best = options["policy"] == "best" and record.best_step is not None
    state = checkpoint.restore("best" if best else "state", experiment.initial_state())
    evaluator = Evaluator(
        experiment.agent, experiment.env, options["greedy"], config.eval.max_steps
    )
    returns = evaluator.returns(
        state, env_seeds(config.seed, Stream.TEST, options["seed"], options["episodes"])
    )
    return {
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "returns": returns.tolist(),
        "policy": "best" if best else "last",
        "step": record.best_step if best else record.steps,
        "greedy": options["greedy"],
    }
