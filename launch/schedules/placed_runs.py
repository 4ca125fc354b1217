"""The state of runs that stays on the devices: starting, restoring, changing and saving it."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...agents import AgentState
from ...envs import INFO_PREFIX, Env
from ..cluster.group import Group
from ..compilation import Compilation, unoptimised_jit
from ..counters import Count, share_done
from ..faults import Fault
from ..layout import Layout
from ..learning import COUNTS, LEARNT, RunState
from ..mesh import place
from ..replay.placed import PlacedBuffers
from ..rollouts.episodes import LENGTH, SQUARE, RecentReturns, finite
from ..seeds import root_key
from .interface import Progress, RunStart, Snapshot, Update

_NOT_INHERITED = ("steps", "total_steps", "updates", "key", "fault")
_OF_EPISODES = ("running_returns", "running_lengths", "discounted_returns", "in_later_cohort")


class PlacedRuns:
    """A schedule replaces `state` as it trains. It may donate it, as nothing else refers to it."""

    state: RunState
    """It has no replay buffer, so that it is small enough to pass through the host."""
    buffers: PlacedBuffers | None = None
    """Set by the schedule of a replay agent. They are started, copied and saved with the runs."""

    def __init__(self, init: Callable[..., RunState], layout: Layout, group: Group) -> None:
        """`init(key, axis_name)` gives one shard of a new run."""
        self._layout, self._group, self.axes = layout, group, RunState.env_axes()

        def function(key: jax.Array) -> RunState:
            return init(key, axis_name=layout.axis_name)._replace(replay=())

        program = unoptimised_jit(layout.mapped(function, None, self.axes))
        self._init = Compilation(program, layout.like(root_key(0)))
        self.shapes: RunState = layout.shapes_of_one(self._init.outputs)
        """Those of one run."""
        policies, flag = layout.like((self.shapes.agent, np.zeros((), bool)))
        choose = unoptimised_jit(layout.mapped(_choose, None, None))
        self._choose = Compilation(choose, flag, policies, policies)

    @property
    def programs(self) -> dict[str, Compilation]:
        return {"init": self._init, "keep the best": self._choose}

    @property
    def whole_state(self) -> RunState:
        """`state` with the replay buffers."""
        return self.state._replace(replay=self.buffers.state if self.buffers else ())

    @whole_state.setter
    def whole_state(self, state: RunState) -> None:
        self.state = state._replace(replay=())
        if self.buffers:
            self.buffers.state = state.replay

    def start(self, starts: Sequence[RunStart]) -> None:
        keys = self._layout.place([root_key(start.seed) for start in starts])
        self.state, self._count = self._init.result()(keys), len(starts)
        fresh = self._fetch(range(len(starts)))
        runs, best, environments_go_on = zip(*map(_started, fresh, starts), strict=True)
        self.state, self._best = self._layout.place(runs, self.axes), self._layout.place(best)
        if self.buffers:
            self.buffers.start([start.replay for start in starts], environments_go_on)

    def keep_as_best(self, runs: Sequence[int]) -> None:
        chosen = self._layout.place(list(np.isin(np.arange(self._count), runs)))
        self._best = self._choose.result()(chosen, self.state.agent, self._best)

    def set_floats(self, run: int, floats: Mapping[str, float]) -> None:
        """Only those settings come to the host and go back."""
        agent, changed = self.state.agent, {}
        for name, value in floats.items():
            placed = getattr(agent.hyperparameters, name)
            values = np.array(placed)
            values[run if self._layout.population else ()] = value
            changed[name] = place(values, placed.sharding)
        h = dataclasses.replace(agent.hyperparameters, **changed)
        self.state = self.state._replace(agent=agent._replace(hyperparameters=h))

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        """A copy gets its parent's state and best policy, but keeps its counts and key.

        Environments outside the state cannot be copied, so there it forgets unfinished episodes.
        """
        copied = functools.partial(self._layout.copy_runs, parents)
        own = {name: getattr(self.state, name) for name in _NOT_INHERITED}
        inherited = self.state._replace(**dict.fromkeys(own))
        self.state, self._best = copied(inherited)._replace(**own), copied(self._best)
        if self.buffers:
            self.buffers.state = copied(self.buffers.state)
        if not self.state.actors:

            def cleared(leaf: Any) -> jax.Array:
                values = np.array(leaf)
                values[list(parents)] = 0
                return place(values, leaf.sharding)

            unfinished = {name: cleared(getattr(self.state, name)) for name in _OF_EPISODES}
            pending = jax.tree.map(cleared, self.state.recent.pending)
            recent = self.state.recent._replace(pending=pending)
            self.state = self.state._replace(recent=recent, **unfinished)

    def snapshots(self, runs: Sequence[int]) -> list[Snapshot]:
        """A run with a `Fault` gives no buffer, as that holds the rollout which led to it."""
        buffers, policies = self.buffers, self._layout.fetch(self._best, runs)
        return [
            Snapshot(
                run.agent,
                best,
                _saved_actors(run),
                run.running_returns,
                run.discounted_returns,
                run.running_lengths,
                run.recent.as_tuple(),
                run.recent.columns(),
                functools.partial(buffers.parts, at) if buffers and not run.fault.cause else None,
            )
            for at, run, best in zip(runs, self._fetch(runs), policies, strict=True)
        ]

    def _fetch(self, runs: Sequence[int]) -> list[RunState]:
        return self._layout.fetch(self._group.whole(self.state), runs)


def read_progress(metrics: Mapping[str, np.ndarray], fault: Fault, env: Env) -> Progress:
    """One run's span, from its [update] metrics and the fault that it ended with, on the host."""
    made = int(metrics["updated"].sum())
    columns = {name: values[: made + 1].tolist() for name, values in metrics.items()}
    counts = {name: columns.pop(name) for name in COUNTS}
    measured = [
        name for name in columns if name in (LENGTH, SQUARE) or name.startswith(INFO_PREFIX)
    ]
    measures = {name: columns.pop(name) for name in measured}
    learnt = columns.pop(LEARNT, [True] * (made + 1))
    diagnostics = [
        dict(zip(columns, row, strict=True)) if has_any else {}
        for row, has_any in zip(zip(*columns.values(), strict=True), learnt, strict=False)
    ]
    updates = [
        Update(
            counts["new_steps"][index],
            1,
            counts["new_episodes"][index],
            counts["counted_returns"][index],
            finite(counts["episode_return"][index]),
            diagnostics[index],
            {name: finite(values[index]) for name, values in measures.items()},
            learnt[index],
            counts["counted_episodes"][index],
        )
        for index in range(made)
    ]
    return Progress(updates, fault.error(env, diagnostics[-1]) if fault.cause else None)


def _started(run: RunState, start: RunStart) -> tuple[RunState, AgentState, bool]:
    """The run that `start` describes, its best state, and whether its environments go on."""
    own = _like(run.agent.hyperparameters, start.hyperparameters)
    agent = best = run.agent._replace(hyperparameters=own)
    waiting = run.waiting_policies
    if waiting:
        stacked = jax.tree.map(np.full_like, waiting.hyperparameters, own)
        run = run._replace(waiting_policies=waiting._replace(hyperparameters=stacked))
    if start.restore:
        agent, best = start.restore("state", agent), start.restore("best", agent)
    elif start.inherit:
        agent = best = start.inherit(agent)
    if waiting and (start.restore or start.inherit):  # Saved actors bring their own, below.
        policy = agent.for_acting()
        run = run._replace(waiting_policies=jax.tree.map(np.full_like, waiting, policy))
    actors = start.restore("actors", _saved_actors(run)) if start.restore and run.actors else None
    window, names = len(run.recent.returns), run.recent.measures
    recent = RecentReturns.of(start.recent_returns, window, names, start.recent_measures)
    if start.restore and actors:  # Otherwise the environments begin new episodes.
        running = ("running_returns", "discounted_returns", "running_lengths")
        cohorts = actors.pop("cohorts")
        recent = recent._replace(pending=cohorts["pending"])
        run = run._replace(
            in_later_cohort=cohorts["in_later"],
            waiting_policies=actors.pop("past"),
            actors=run.actors._replace(**actors),
            **{name: start.restore(name, getattr(run, name)) for name in running},
        )
    if not run.actors:  # On the device, each rollout sets this itself.
        done = share_done(start.steps, start.total_steps, start.earlier_totals)
        agent = agent._replace(progress=np.asarray(done, agent.progress.dtype))
    run = run._replace(
        agent=agent,
        recent=recent,
        steps=Count.of(start.steps),
        total_steps=Count.of(start.total_steps),
        updates=np.int32(start.updates),
    )
    return run, best, bool(actors)


def _saved_actors(run: RunState) -> Any:
    if not run.actors:
        return ()
    cohorts = {"in_later": run.in_later_cohort, "pending": run.recent.pending}
    return {**run.actors._asdict(), "past": run.waiting_policies, "cohorts": cohorts}


def _like(arrays: Any, values: Any) -> Any:
    return jax.tree.map(lambda like, value: np.asarray(value, like.dtype), arrays, values)


def _choose(chosen: jax.Array, new: AgentState, old: AgentState) -> AgentState:
    return jax.tree.map(functools.partial(jnp.where, chosen), new, old)
