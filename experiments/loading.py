"""`load` and `read_metrics`: what a run has left, for use in Python."""

import dataclasses
from pathlib import Path
from typing import Any

import flax.linen as nn
import optax

from ..agents import Agent, AgentState
from ..configs import WhichPolicy
from ..envs import InputError, make_env
from ..launch import root_key, unoptimised_jit, use_compilation_cache
from .evaluation_options import FIELDS
from .experiment import make_agent
from .policy import Policy
from .runs.best_trial import run_or_best
from .runs.folder import RunFolder
from .runs.metrics import Row, read_rows
from .runs.samples import Sampler
from .runs.stored_policy import StoredPolicy
from .runs.stored_spaces import Spaces
from .sweeping.folder import SweepFolder


def find_policy(run: str | Path, which: Any) -> StoredPolicy:
    return StoredPolicy.find(run_or_best(run), FIELDS["policy"].parse("policy", which))


def read_policy(stored: StoredPolicy, network: nn.Module | None, greedy: bool | None) -> Policy:
    """The environment is built only for a run that has not stored its spaces."""
    if not (network is None or isinstance(network, nn.Module)):
        raise InputError(f"network must be a Flax module, as in MyNet(), not {network!r:.60}.")
    config = stored.config
    if network is not None:
        own = dataclasses.replace(config.network, module=network)
        config = dataclasses.replace(config, network=own)
    use_compilation_cache()
    spaces = stored.folder.spaces() or Spaces.of(make_env(config.env))
    agent = make_agent(config, spaces)
    sampler = Sampler(config, agent, spaces.observation_space)
    state = stored.state(_without_weights(agent), sampler)
    likeliest = config.eval.greedy if greedy is None else FIELDS["greedy"].parse("greedy", greedy)
    return Policy(config, spaces, agent, state, stored.step, likeliest)


def _without_weights(agent: Agent) -> AgentState:
    """A new state with zeros for its parameters, as drawing those is slow to compile and to run."""

    def blank() -> AgentState:
        state = agent.init(root_key(0))
        params, target = optax.tree.zeros_like((state.params, state.target))
        return state._replace(params=params, target=target)

    return unoptimised_jit(blank)()


def load(
    run: str | Path,
    *,
    policy: WhichPolicy | str = "last",
    network: nn.Module | None = None,
    greedy: bool | None = None,
) -> Policy:
    """A run's policy, or that of a sweep's best trial: `action, carry = load(run)(observation)`.

    `policy` is `last`, `best`, or the steps at which one was kept. The environment is not needed.
    `network` is for a run whose Flax module was passed in Python and cannot be imported. `greedy`
    is whether to take the likeliest action; by default it acts as it was scored, by `eval.greedy`.
    """
    return read_policy(find_policy(run, policy), network, greedy)


def read_metrics(folder: str | Path) -> list[Row]:
    """A run's logged rows, or all of a sweep's, which `pandas.DataFrame` takes as they are.

    A sweep's rows also have their trial's name, seed and varied settings.
    """
    if (sweep := SweepFolder(folder)).manifest.is_file():
        trials = sweep.trials(*sweep.read())
        return [trial.labelled(row) for trial in trials for row in read_rows(trial.folder.metrics)]
    (run := RunFolder(folder)).require_run()
    return list(read_rows(run.metrics))
