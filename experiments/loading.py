"""`load` and `read_metrics`: what a run has left, for use in Python."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..agents import Agent, AgentState
from ..configs import RunConfig, WhichPolicy
from ..envs import InputError, Space, as_env_action, from_zero, make_env, map_parts
from ..launch import root_key, unoptimised_jit, use_compilation_cache
from .evaluation_options import FIELDS
from .experiment import make_agent
from .runs.folder import RunFolder
from .runs.metrics import Row, read_rows
from .runs.stored_policy import StoredPolicy
from .runs.stored_spaces import Spaces
from .sweeping.folder import SweepFolder
from .sweeping.results import run_or_best


class Saved(NamedTuple):
    config: RunConfig
    agent: Agent
    spaces: Spaces
    state: AgentState
    which: WhichPolicy
    step: int


def read_saved_policy(run: str | Path, which: Any, network: nn.Module | None) -> Saved:
    """The environment is built only for a run that has not stored its spaces."""
    which = FIELDS["policy"].parse("policy", which)
    if not (network is None or isinstance(network, nn.Module)):
        raise InputError(f"network must be a Flax module, as in MyNet(), not {network!r:.60}.")
    stored = StoredPolicy.find(run_or_best(run), which)
    config = stored.config
    if network is not None:
        own = dataclasses.replace(config.network, module=network)
        config = dataclasses.replace(config, network=own)
    use_compilation_cache()
    spaces = stored.folder.spaces() or Spaces.of(make_env(config.env))
    agent = make_agent(config, spaces)
    state = stored.state(like=unoptimised_jit(agent.init)(root_key(0)))
    return Saved(config, agent, spaces, state, stored.which, stored.step)


class Policy:
    """A trained policy behind its frozen normaliser: a pure function, for `jit` and `vmap`."""

    def __init__(self, saved: Saved) -> None:
        self.config, self.agent = saved.config, saved.agent
        self.observation_space, self.action_space = saved.spaces
        self.state: AgentState = jax.device_put(saved.state)
        """Has the `params`, and the normaliser's `statistics`."""
        self.step = saved.step
        self.initial_carry = jax.tree.map(jnp.asarray, self.agent.initial_carry)
        """The memory at the start of an episode; empty if the network has none."""
        self._unused_keys = jax.random.key(0)[None]  # Made here, so that no export holds it.
        self._compiled = jax.jit(self._act)

    def __call__(self, observation: Any, carry: Any = None, key: Any = None) -> tuple[Any, Any]:
        """From one observation, as the environment gives it, to (an action for it, the next carry).

        Leave `carry` out at the start of each episode. With a `key` the action is sampled, and
        otherwise it is the likeliest.
        """
        space = self.observation_space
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
        keys = self._unused_keys if key is None else key[None]
        carry = jax.tree.map(lambda leaf: leaf[None], carry)
        action, _, carry = self.agent.act(state, carry, rows, keys, key is None)
        action, carry = jax.tree.map(lambda leaf: leaf[0], (action, carry))
        return as_env_action(self.action_space, action), carry


def _as_row(space: Space, observation: Any) -> jax.Array:
    array = jnp.asarray(observation, space.dtype)
    if array.shape != space.shape and (array.size, math.prod(space.shape)) != (1, 1):
        raise ValueError(f"a part has the shape {array.shape}")
    return from_zero(space, array.reshape(1, *space.shape))


def load(
    run: str | Path, *, policy: WhichPolicy | str = "best", network: nn.Module | None = None
) -> Policy:
    """A run's policy, or that of a sweep's best trial: `action, carry = load(run)(observation)`.

    `policy` is `best`, `last`, or the steps at which one was kept. The environment is not needed.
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
