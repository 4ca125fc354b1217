"""Keeping a run's record, and what is reported of it."""

import dataclasses
from typing import Any

import numpy as np

from ..agents.parts.noise import NOISE, SIGNAL
from ..launch.schedule import Iteration
from ..launch.stopwatch import Profile
from .metrics import Row
from .snapshot import Record, Snapshot, named_arrays, sha256

PHASE_PREFIX = "seconds/"
_NOISE_DECAY = 0.98


def add(record: Record, **amounts: float) -> Record:
    sums = {name: getattr(record, name) + amount for name, amount in amounts.items()}
    return dataclasses.replace(record, **sums)


def spend(record: Record, profile: Profile, **clocks: float) -> Record:
    """Add to the profile, and to the named clocks."""
    old = record.profile
    profile = old | {phase: old.get(phase, 0) + seconds for phase, seconds in profile.items()}
    sums = {name: getattr(record, name) + seconds for name, seconds in clocks.items()}
    return dataclasses.replace(record, profile=profile, **sums)


def remember(
    record: Record, returns: np.ndarray, window: int, diagnostics: dict[str, float]
) -> Record:
    """Take an update's episodes and its gradient's noise into the running means."""
    return dataclasses.replace(
        record,
        recent_returns=(*record.recent_returns, *returns[-window:].tolist())[-window:],
        signal=_NOISE_DECAY * record.signal + diagnostics.get(SIGNAL, 0),
        noise=_NOISE_DECAY * record.noise + diagnostics.get(NOISE, 0),
    )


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
        "best_eval_return": record.best_return,
        "best_step": record.best_step,
        "noise_scale": record.noise_scale,
        "params_sha256": sha256(named_arrays(snapshot.state.params)),
    }
