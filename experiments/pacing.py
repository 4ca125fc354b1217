"""Applying an adaptive rule to a run."""

import dataclasses

import numpy as np
from jax.sharding import Mesh

from ..agents import AgentState
from ..configs import RunConfig
from ..launch.adaptive import Pace, decide
from ..launch.mesh import replicate
from .runs.snapshot import Record


def pace_of(config: RunConfig, record: Record) -> Pace:
    if record.pace:
        return Pace(*record.pace)
    batch = config.env.num_envs * config.agent.rollout_length
    return Pace.first(config.adapt, batch, config.agent.max_kl)


def at_pace(state: AgentState, pace: Pace, mesh: Mesh) -> AgentState:
    max_kl = replicate(np.asarray(pace.max_kl, state.progress.dtype), mesh)
    return state._replace(hyperparameters=dataclasses.replace(state.hyperparameters, max_kl=max_kl))


def adapted(config: RunConfig, record: Record, returns: np.ndarray) -> Record:
    """The record after an update, in which episodes ended with these returns."""
    pace = pace_of(config, record).seeing(returns)
    if record.updates % config.adapt.every == 0:
        pace = decide(config.adapt, pace, config.agent.max_kl, record.noise_scale)
    return dataclasses.replace(record, pace=tuple(pace))
