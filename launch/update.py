"""The pure step that learns from a rollout and counts it, wherever the rollout was made."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..agents import PRIORITY, Agent, AgentState, Diagnostics
from ..agents.parts import after, agreed, all_sum, varying
from ..envs import DeviceEnv, Env, InputError, Trajectory
from .faults import Cause, Fault, all_finite, with_faults_of_env
from .profiling.traffic import with_traffic
from .replay.buffer import Sample
from .rollouts.episodes import RETURN, Finished
from .rollouts.records import Rollout
from .state import RunState

Metrics = dict[str, jax.Array]
LEARNT = "learnt"
"""A metric of agents with a replay buffer, which is false while that has yet to hold enough."""
COUNTS = ("updated", "step", "update", "new_steps", "new_episodes", "new_returns", RETURN)
COUNTS += ("counted_episodes", "counted_returns")
"""With the episodes' measures, the metrics that are not an agent's; see `Trainer.advance`."""


class _ShardReport(NamedTuple):
    """What each shard tells all the others after an update."""

    steps: jax.Array
    lag: jax.Array
    finished: Finished
    fault: Fault


def learn_and_count(
    agent: Agent,
    env: Env,
    run: RunState,
    rollout: Rollout,
    axis_name: str | None,
    sample: Sample | None = None,
) -> tuple[RunState, Metrics]:
    """Update the agent on a rollout, or on a buffer's `sample`, and count steps and episodes.

    The metrics are scalars, but for any new `PRIORITY` of the sample's steps.
    The new state may hold a `fault`. It is for the caller to keep the last good one.
    """
    trajectory, scores = rollout
    discounted = run.discounted_returns
    if agent.last_return:
        trajectory = trajectory._replace(first_return=discounted)
        discounted = agent.last_return(run.agent.annealed(), trajectory).astype(discounted.dtype)
    learnt = None
    if sample is None:
        state, diagnostics = _update(agent, axis_name, run.agent, trajectory, run.keys()[1])
    else:
        learnt = agreed(sample.ready[0], axis_name)
        batches = trajectory, sample.trajectory
        state, diagnostics = _update_from_replay(agent, axis_name, run, *batches, learnt)

    fault = Fault.none().unless(all_finite(diagnostics), Cause.DIAGNOSTICS)
    fault = fault.unless(all_finite(state), Cause.STATE)
    if isinstance(env, DeviceEnv):
        fault = with_faults_of_env(fault, env, trajectory)
    running = jnp.stack([run.running_returns, run.running_lengths])
    running, finished = Finished.of(running, run.in_later_cohort, scores)
    lag = jnp.mean(run.agent.version - trajectory.version, dtype=float)
    own = _ShardReport(scores.valid.sum(dtype=jnp.int32), lag, finished, fault)
    every, size = _from_every_shard(own, axis_name)

    steps, finished = jax.tree.map(
        lambda leaf: leaf.sum(axis=0, dtype=leaf.dtype), (every.steps, every.finished)
    )
    recent, counted = run.recent.adding(finished)
    new_returns, new_episodes = finished.totals[RETURN].sum(axis=0)
    run = run._replace(
        agent=state,
        running_returns=running[0],
        running_lengths=running[1],
        discounted_returns=discounted,
        recent=recent,
        in_later_cohort=(run.in_later_cohort | scores.finished.any(0)) & (finished.awaited > 0),
        steps=run.steps.plus(steps),
        updates=run.updates + 1,
        fault=every.fault.worst(),
    )
    if "all_reduces" in diagnostics:
        diagnostics["all_reduces"] += 1
        diagnostics["all_reduce_bytes"] += size
    if learnt is not None:
        diagnostics = {k: jnp.where(learnt, v, jnp.nan) for k, v in diagnostics.items()}
        diagnostics[LEARNT] = learnt
    return run, {
        "lag": every.lag.mean(),
        **diagnostics,
        "updated": run.fault.cause == 0,
        "step": run.steps.as_float(),
        "update": run.updates,
        "new_steps": steps,
        "new_episodes": new_episodes.astype(jnp.int32),
        "new_returns": new_returns,
        "counted_episodes": counted[1].astype(jnp.int32),
        "counted_returns": counted[0],
        **run.recent.mean(),
    }


def _update(
    agent: Agent, axis_name: str | None, state: AgentState, batch: Trajectory, key: jax.Array
) -> tuple[AgentState, Diagnostics]:
    def update(state: AgentState, batch: Trajectory, key: jax.Array) -> Any:
        return agent.update(state, batch, key, axis_name)

    return _counted(update, agent, axis_name, state, batch, key)


def _counted(
    step: Callable[..., Any], agent: Agent, axis_name: str | None, state: AgentState, *inputs: Any
) -> tuple[AgentState, Diagnostics]:
    """`step(state, *inputs)`, with its all-reduces counted and the types of the state kept."""
    new, diagnostics = (with_traffic(step, agent) if axis_name else step)(state, *inputs)
    diagnostics = {k: v if k == PRIORITY else jnp.reshape(v, ()) for k, v in diagnostics.items()}
    return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), new, state), diagnostics


def _update_from_replay(
    agent: Agent,
    axis_name: str | None,
    run: RunState,
    collected: Trajectory,
    replayed: Trajectory,
    ready: jax.Array,
) -> tuple[AgentState, Diagnostics]:
    """The normalisers see what was collected. The update is skipped until the buffer is ready."""
    replay, key = agent.replay, run.keys()[1]
    assert replay is not None

    def observe(state: AgentState, trajectory: Trajectory) -> tuple[AgentState, Diagnostics]:
        return replay.observe(state, trajectory, axis_name), {}

    state, traffic = _counted(observe, agent, axis_name, run.agent, collected)
    # Jitted, so that finding the shapes of the diagnostics and running it share one trace.
    update = jax.jit(functools.partial(_update, agent, axis_name))
    _, shapes = update.eval_shape(state, replayed, key)
    zeros = {name: jnp.zeros(like.shape, like.dtype) for name, like in shapes.items()}
    if (PRIORITY in zeros) != replay.prioritized:
        raise InputError(
            f"an update must give the diagnostic {PRIORITY!r} if its agent's replay is "
            "prioritized, and only then. Change either."
        )
    if replay.prioritized:
        zeros[PRIORITY] = varying(zeros[PRIORITY], axis_name)
    state, diagnostics = jax.lax.cond(
        ready, update, lambda state, *_: (state, zeros), state, replayed, key
    )
    return state, {name: value + traffic.get(name, 0) for name, value in diagnostics.items()}


def _from_every_shard(own: _ShardReport, axis_name: str | None) -> tuple[_ShardReport, int]:
    """Every shard's report, as [shard, ...] leaves, and the bytes of the all-reduce that it takes.

    Each shard fills its own row of a table of zeros. The numbers go as their bits, and so exactly.
    """
    if axis_name is None:
        return jax.tree.map(lambda leaf: leaf[None], own), 0
    # The fault is computed from all that the update gave, so this waits for its all-reduces.
    own = own._replace(lag=after(own.fault.cause.astype(float), own.lag, axis_name))
    leaves, form = jax.tree.flatten(own)
    words = [jnp.ravel(leaf).view(jnp.int32) for leaf in leaves]
    row = jnp.concatenate(words)
    is_mine = jnp.arange(jax.lax.axis_size(axis_name)) == jax.lax.axis_index(axis_name)
    table = all_sum(jnp.where(is_mine[:, None], row[None], 0), axis_name)
    parts = jax.lax.split(table, [len(each) for each in words], axis=1)
    unpacked = (
        part.view(leaf.dtype).reshape(-1, *leaf.shape)
        for part, leaf in zip(parts, leaves, strict=True)
    )
    return form.unflatten(unpacked), table.size * table.dtype.itemsize
