"""Each command's flags and output. The work is done by the Python function of its name."""

import json
import shlex
import signal
from collections.abc import Callable, Sequence
from typing import Any

import jax

from ..agents import ALGORITHMS
from ..configs.run_config import DEFAULT_AGENT, Field, schema
from ..envs import InputError, Setting
from . import listing
from .flags import format_help, parse_flags
from .signals import StopRequest

_HELP = {"help": Field(bool, None, Setting("Show this text."))}


def train(arguments: Sequence[str]) -> int:
    settings = {key: field for agent in ALGORITHMS for key, field in schema(agent).items()}
    fields = {
        "agent": settings["agent.name"],
        "env": settings["env.name"],
        "cluster": settings["cluster.name"],
        "out": Field(str, None, Setting("The run folder; by default a new one under runs/.")),
        "config": Field(str, None, Setting("A YAML file of settings; flags win over it.")),
        "preset": Field(str, None, Setting("Use this preset, or none; see `shoal list presets`.")),
        "resume": Field(str, None, Setting("Go on with the run in this folder.")),
        "quiet": Field(bool, None, Setting("Show no progress.")),
        "dry_run": Field(bool, None, Setting("Print the Slurm job, and submit nothing.")),
        "coordinator": Field(str, None, Setting("Be one rank, and meet the rest at HOST:PORT.")),
        "rank": Field(int, None, Setting("Which one, from 0, unless srun or mpirun says.")),
    }
    given, positional = parse_flags("train", fields | settings | _HELP, arguments)
    if given.pop("help", False):
        usage = "shoal train --agent=trpo --env=CartPole-v1 [--steps=200k] [--out=runs/a] ..."
        about = (
            "Train an agent. The values shown are the defaults, over which come the preset for "
            "the environment, then --config, then flags. The run's config.yaml has the outcome."
        )
        agent = given.get("agent", given.get("agent.name", DEFAULT_AGENT))
        about += f" The agent settings are {agent}'s; --agent=NAME --help shows another's."
        shown = {key: field for key, field in schema(agent).items() if not key.endswith(".name")}
        print(format_help(usage, about, fields | shown))
        return 0
    if positional:
        raise InputError(f"unexpected argument {positional[0]!r}. Settings are --name=value.")
    for name in ("out", "config", "preset", "resume"):
        if given.get(name) == "":
            raise InputError(f"--{name} has no value. Give it one, or leave it out.")
    from . import request, supervision, training  # Late, so that mistakes are answered quickly.

    if given.pop("dry_run", False):
        given.pop("quiet", None)
        where = {name: given.pop(name, None) for name in request.Request._fields[1:]}
        print(supervision.job_script(request.Request(given, **where)))
        return 0
    with StopRequest(pass_on=False) as stop:
        folder, summary = training.train(**given)
    if "coordinator" not in given or jax.process_index() == 0:
        print(_farewell(summary, shlex.quote(str(folder))))
    return 128 + (stop.signal or signal.SIGTERM) if summary["status"] == "stopped" else 0


def _farewell(summary: dict[str, Any], folder: str) -> str:
    if summary["status"] == "stopped":
        return f"Saved at step {summary['steps']:,}. Go on with: shoal train --resume={folder}"
    score = "none yet" if summary["final_return"] is None else f"{summary['final_return']:,.1f}"
    return (
        f"Finished {summary['steps']:,} steps in {summary['seconds']:,.0f} s; return {score}.\n"
        f"Score the policy with: shoal evaluate {folder}"
    )


def evaluate(arguments: Sequence[str]) -> int:
    from . import evaluation

    fields = evaluation.OPTIONS | {"json": Field(bool, None, Setting("Print one JSON object."))}
    given, positional = parse_flags("evaluate", fields | _HELP, arguments)
    usage = "shoal evaluate RUN_FOLDER [--episodes=10] [--json]"
    if given.pop("help", False):
        print(format_help(usage, "Score a run's policy on fresh episodes.", fields))
        return 0
    if len(positional) != 1:
        raise InputError(f"give one run folder: {usage}")
    as_json = given.pop("json", False)
    result = evaluation.evaluate(positional[0], **given)
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        print(
            f"Mean return {result['mean_return']:,.1f} (deviation {result['std_return']:,.1f}) "
            f"over {len(result['returns'])} episodes: the {result['policy']} policy, from step "
            f"{result['step']:,}, with {'greedy' if result['greedy'] else 'sampled'} actions."
        )
    return 0


def list_names(arguments: Sequence[str]) -> int:
    given, positional = parse_flags("list", _HELP, arguments)
    usage = "shoal list agents|envs|presets"
    if given.pop("help", False):
        print(format_help(usage, "Show what there is to choose from.", {}))
        return 0
    if len(positional) != 1:
        raise InputError(f"say what to list: {usage}")
    names = listing.list_names(positional[0])
    width = min(max(map(len, names)), 40)
    print("\n".join(f"{name:<{width}}  {about}" for name, about in names.items()))
    return 0


COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {
    "train": train,
    "evaluate": evaluate,
    "list": list_names,
}
