"""Running `shoal train` for a moment on chosen cores, and reading its speed from its metrics."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from ...agents.parts.noise import NOISE, SIGNAL
from ...envs import InputError, RunError
from ...launch.children import describe_status
from ...launch.rollout import Stop, Stopped
from ...launch.stopwatch import OUTSIDE_TRAINING, Profile
from ..ledger import PHASE_PREFIX
from ..metrics import Row, last_row, read_rows
from ..supervision import last_error, tied_entry
from .pinning import cpu_seconds, pinned

_POLL_SECONDS = 0.1
_LEAST_UPDATES = 2


class Sample(NamedTuple):
    """One run of a trial, after its first update. Times are for one update."""

    steps_per_second: float
    steps: float
    """In one update."""
    phases: Profile
    rollout_deviation: float = 0.0
    busy_cores: float = 1.0
    all_reduces: float = 0.0
    all_reduce_bytes: float = 0.0
    signal: float = 0.0
    noise: float = 0.0
    gradient_age: float = 0.0


def run_trial(settings: dict[str, Any], cores: list[int], window: float, stop: Stop) -> Sample:
    """Train for `window` seconds and two updates, at the least, after the first update."""
    with tempfile.TemporaryDirectory(prefix="shoal-", ignore_cleanup_errors=True) as scratch:
        config, log, run = (Path(scratch, name) for name in ("config.json", "log", "run"))
        config.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
        command = ["train", f"--config={config}", "--preset=none", f"--out={run}", "--quiet"]
        with pinned([*tied_entry(), *command], cores, log) as process:

            def await_row(after: Row | None) -> tuple[Row, float, float]:
                while not _is_enough(row := last_row(run / "metrics.jsonl"), after, window):
                    if (status := process.poll()) is not None:
                        cause = last_error(log) or f"it ended with {describe_status(status)}"
                        raise (InputError if status == 2 else RunError)(cause)
                    if stop():
                        raise Stopped
                    time.sleep(_POLL_SECONDS)
                assert row is not None
                return row, time.monotonic(), cpu_seconds(process)

            first, began, used_before = await_row(None)
            _, ended, used = await_row(first)
        rows = [row for row in read_rows(run / "metrics.jsonl") if row["update"] >= first["update"]]
    return sample_of(rows)._replace(busy_cores=(used - used_before) / (ended - began))


def sample_of(rows: list[Row]) -> Sample:
    """From the end of the first row to the end of the last."""
    steps, updates, seconds = (
        rows[-1][key] - rows[0][key] for key in ("step", "update", "seconds")
    )
    keys = dict.fromkeys(key for row in rows[1:] for key in row if key.startswith(PHASE_PREFIX))
    phases = {
        key.removeprefix(PHASE_PREFIX): sum(row.get(key, 0) for row in rows[1:]) for key in keys
    }
    seconds -= sum(phases.pop(name, 0) for name in OUTSIDE_TRAINING)

    def mean(key: str) -> float:
        return statistics.fmean([row[key] for row in rows if key in row] or [0])

    rollouts = [row.get("rollout_seconds", 0) for row in rows[1:]]
    return Sample(
        steps / seconds,
        steps / updates,
        {name: spent / updates for name, spent in phases.items()},
        statistics.stdev(rollouts) if len(rollouts) > 1 else 0.0,
        1.0,
        *map(mean, ("all_reduces", "all_reduce_bytes", SIGNAL, NOISE, "gradient_age")),
    )


def _is_enough(row: Row | None, first: Row | None, window: float) -> bool:
    if row is None or "gradient_norm" not in row:  # A replay buffer fills before learning starts.
        return False
    return first is None or (
        row["seconds"] - first["seconds"] >= window
        and row["update"] - first["update"] >= _LEAST_UPDATES
    )
