"""What a runner tells the host loop of a span of updates."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...agents import AgentState
from ...envs import INFO_PREFIX, Env
from ..faults import Fault
from ..rollouts.episodes import LENGTH, SQUARE, finite
from ..update import COUNTS, LEARNT


class UpdateReport(NamedTuple):
    """What one update adds to a run. Under Hogwild it stands for many."""

    steps: int
    updates: int
    episodes: int
    return_sum: float
    """Of the `counted` episodes."""
    episode_return: float | None
    """The mean of the run's latest episodes."""
    diagnostics: dict[str, Any]
    measures: Mapping[str, float | None] = MappingProxyType({})
    """The mean length of those episodes, and the means of their `info`, by their logged names."""
    learnt: bool = True
    """False while a replay buffer has yet to hold enough, so that there was only a rollout."""
    counted: int = 0
    """The episodes that count from this update on, which are whole cohorts."""


class Evaluation(NamedTuple):
    run: int
    step: int
    means: Mapping[str, Any]
    """Over its episodes, as `means_of` gives them."""
    policy: AgentState | None = None
    """The state that was scored, if the run has moved on from it."""


class Span(NamedTuple):
    """One run's part of a span. After a `failure`, it stays in its last good state."""

    updates: list[UpdateReport]
    failure: Exception | None = None
    evaluations: Sequence[Evaluation] = ()
    """Those that were played beside training, and have ended."""


def read_span(metrics: Mapping[str, np.ndarray], fault: Fault, env: Env) -> Span:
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
        UpdateReport(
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
    return Span(updates, fault.error(env, diagnostics[-1]) if fault.cause else None)
