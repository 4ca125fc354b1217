"""`load` and `read_metrics`: what a run has left, for use in Python."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..agents import AgentState
from ..envs import InputError, Space, as_env_action, from_zero, map_parts
from .evaluation_options import FIELDS, Which
from .experiment import Experiment
from .runs import checkpoints
from .runs.folder import RunFolder
from .runs.metrics import Row, read_rows
from .sweeping.folder import SweepFolder
from .sweeping.results import run_or_best


class Saved(NamedTuple):
    experiment: Experiment
    state: AgentState
    which: Which
    step: int


def read_saved_policy(run: str | Path, which: Which, network: nn.Module | None) -> Saved:
    """A run that has had no evaluation has only its last policy."""
    which = FIELDS["policy"].parse("policy", which)
    folder = RunFolder(run_or_best(run))
    config = folder.read_config()
    if network is not None:
        if not isinstance(network, nn.Module):
            raise InputError(f"network must be a Flax module, as in MyNet(), not {network!r:.60}.")
        own = dataclasses.replace(config.network, module=network)
        config = dataclasses.replace(config, network=own)
    checkpoint = checkpoints.load_latest(folder.checkpoints)
    if checkpoint is None:
        raise InputError(f"{folder.path} has no checkpoint yet. Train it further with --resume.")
    experiment, record = Experiment.build(config), checkpoint.record
    like = experiment.example_state()
    if which == "best" and record.best_step is not None:
        if not config.eval.every and record.steps > record.best_step:
            logging.getLogger("shoal").warning(
                f"the best policy is from step {record.best_step:,}, and the run went on to step "
                f"{record.steps:,} with evaluations turned off. Its last policy may be better"
            )
        return Saved(experiment, checkpoint.restore("best", like), "best", record.best_step)
    return Saved(experiment, checkpoint.restore("state", like), "last", record.steps)


class Policy:
    """A trained policy behind its frozen normaliser: a pure function, for `jit` and `vmap`."""

    def __init__(self, saved: Saved) -> None:
        self.config, self.agent, self._env = saved.experiment
        self.state: AgentState = jax.device_put(saved.state)
        """Has the `params`, and the normaliser's `statistics`."""
        self.step = saved.step
        self.initial_carry = jax.tree.map(jnp.asarray, self.agent.initial_carry)
        """The memory at the start of an episode; empty if the network has none."""
        self._compiled = jax.jit(self._act)

    def __call__(self, observation: Any, carry: Any = None, key: Any = None) -> tuple[Any, Any]:
        """From one observation, as the environment gives it, to (an action for it, the next carry).

        Leave `carry` out at the start of each episode. With a `key` the action is sampled, and
        otherwise it is the likeliest.
        """
        space = self._env.observation_space
        try:
            rows = map_parts(_as_row, space, observation)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            shapes = map_parts(lambda part: part.shape, space)
            raise InputError(
                f"the policy takes one observation, of the shape {shapes}. "
                "For a batch, use jax.vmap(policy)."
            ) from error
        carry = self.initial_carry if carry is None else carry
        return self._compiled(self.state.for_acting(), rows, carry, key)

    def _act(self, state: AgentState, rows: Any, carry: Any, key: Any) -> tuple[Any, Any]:
        keys = jax.random.key(0) if key is None else key
        carry, keys = jax.tree.map(lambda leaf: leaf[None], (carry, keys))
        action, _, carry = self.agent.act(state, carry, rows, keys, key is None)
        action, carry = jax.tree.map(lambda leaf: leaf[0], (action, carry))
        return as_env_action(self._env.action_space, action), carry


def _as_row(space: Space, observation: Any) -> jax.Array:
    array = jnp.asarray(observation, space.dtype)
    if array.shape != space.shape and (array.size, math.prod(space.shape)) != (1, 1):
        raise ValueError(f"a part has the shape {array.shape}")
    return from_zero(space, array.reshape(1, *space.shape))


def load(run: str | Path, *, policy: Which = "best", network: nn.Module | None = None) -> Policy:
    """A run's policy, or that of a sweep's best trial: `action, carry = load(run)(observation)`.

    `network` is for a run whose Flax module was passed in Python and cannot be imported.
    """
    return Policy(read_saved_policy(run, policy, network))


def read_metrics(folder: str | Path) -> list[Row]:
    """A run's logged rows, or all of a sweep's, which `pandas.DataFrame` takes as they are.

    A sweep's rows also have their trial's name, seed and varied settings.
    """
    if (sweep := SweepFolder(folder)).manifest.is_file():
        trials = sweep.trials(*sweep.read())
        return [trial.labelled(row) for trial in trials for row in read_rows(trial.folder.metrics)]
    (run := RunFolder(folder)).require_run()
    return list(read_rows(run.metrics))
