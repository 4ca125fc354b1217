"""Keeping a run's record, and what is reported of it."""

import dataclasses
import statistics
from typing import Any

from ..agents.parts.gradients.noise import NOISE, SIGNAL
from ..configs import RunConfig
from ..launch.profiling.stopwatch import Profile
from ..launch.rollouts.episodes import Tally
from ..launch.schedules.interface import Iteration
from .runs.metrics import Row
from .runs.snapshot import Record, Snapshot, named_arrays, sha256

PHASE_PREFIX = "seconds/"
_NOISE_DECAY = 0.98


def spend(record: Record, profile: Profile, **clocks: float) -> Record:
    """Add to the profile, and to the named clocks."""
    old = record.profile
    profile = old | {phase: old.get(phase, 0) + seconds for phase, seconds in profile.items()}
    sums = {name: getattr(record, name) + seconds for name, seconds in clocks.items()}
    return dataclasses.replace(record, profile=profile, **sums)


def count(record: Record, tally: Tally, window: int, diagnostics: dict[str, float]) -> Record:
    """Count an update, and take its episodes and its gradient's noise into the running means."""
    recent = (*record.recent_returns, *tally.returns[-window:].tolist())[-window:]
    ends = [statistics.fmean(each or recent or [0]) for each in (record.recent_returns, recent)]
    return dataclasses.replace(
        record,
        area=record.area + tally.steps * sum(ends) / 2,
        area_steps=record.area_steps + tally.steps * bool(recent),
        steps=record.steps + tally.steps,
        updates=record.updates + tally.updates,
        episodes=record.episodes + tally.episodes,
        recent_returns=recent,
        signal=_NOISE_DECAY * record.signal + diagnostics.get(SIGNAL, 0),
        noise=_NOISE_DECAY * record.noise + diagnostics.get(NOISE, 0),
    )


def row_due(config: RunConfig, before: Record, after: Record) -> bool:
    every = config.log_every
    return after.steps >= config.steps or after.updates // every > before.updates // every


def row_of(record: Record, logged: Record, result: Iteration, speed: float) -> Row:
    """The metrics of an update. `logged` is the record as it was at the last row."""
    return {
        "step": record.steps,
        "update": record.updates,
        "seconds": record.seconds,
        "episodes": record.episodes,
        "episode_return": record.episode_return,
        "steps_per_second": speed,
        **{f"{phase}_seconds": spent for phase, spent in result.seconds.items()},
        **result.diagnostics,
        **({"noise_scale": record.noise_scale} if NOISE in result.diagnostics else {}),
        **{
            PHASE_PREFIX + phase: spent
            for phase, seconds in record.profile.items()
            if (spent := seconds - logged.profile.get(phase, 0))
        },
    }


def summary_of(snapshot: Snapshot, total_steps: int, failed: bool) -> dict[str, Any]:
    record, ending = snapshot.record, "failed" if failed else "stopped"
    return {
        "status": "finished" if record.steps >= total_steps else ending,
        "steps": record.steps,
        "updates": record.updates,
        "episodes": record.episodes,
        "seconds": record.seconds,
        "compile_seconds": record.compile_seconds,
        "evaluation_seconds": record.evaluation_seconds,
        "phase_seconds": dict(sorted(record.profile.items(), key=lambda item: -item[1])),
        "steps_per_second": record.steps_per_second,
        "final_return": record.episode_return,
        "average_return": record.average_return,
        "best_eval_return": record.best_return,
        "best_step": record.best_step,
        "noise_scale": record.noise_scale,
        "params_sha256": sha256(named_arrays(snapshot.state.params)),
    }
