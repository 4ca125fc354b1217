"""Running `shoal train` for a moment on chosen cores, and reading its speed from its metrics."""

import contextlib
import json
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ....agents import NOISE_SCALE
from ....envs import InputError, RunError
from ....launch import Stop, Stopped
from ....launch.machine import describe_status
from ....launch.profiling import OUTSIDE_TRAINING, Profile
from ...distributed.delegation import Output, tied_entry
from ...runs.folder import RunFolder
from ...runs.metrics import PHASE_PREFIX, Follower, Row, last_row
from .pinning import cpu_seconds, pinned, resident_bytes, signal_all

_POLL_SECONDS = 0.1
_LEAST_UPDATES = 2


class Sample(NamedTuple):
    """One repeat of a trial. Times are for one update."""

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
    moment: float = 0.0
    """The middle of its window, by `time.monotonic`."""


class Launch:
    """A run that never ends by itself, and is suspended except while it is being sampled."""

    def __init__(self, settings: dict[str, Any], cores: list[int]) -> None:
        with contextlib.ExitStack() as opened:
            scratch = tempfile.TemporaryDirectory(prefix="shoal-", ignore_cleanup_errors=True)
            folder = Path(opened.enter_context(scratch))
            config, log, run = (folder / name for name in ("config.json", "log", "run"))
            config.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
            command = ["train", f"--config={config}", "--preset=none", f"--out={run}", "--quiet"]
            self._output = Output(log)
            self._process = opened.enter_context(pinned([*tied_entry(), *command], cores, log))
            self._metrics, self._opened = run / "metrics.jsonl", opened.pop_all()
        self._suspended_at: float | None = None
        self._rows: list[Row] = []
        self._follower = Follower(RunFolder(run), self._rows.append)

    def sample(self, window: float, stop: Stop) -> Sample:
        """`window` seconds and two updates, at the least, after one that is not counted."""
        pause_ends = 0.0  # On the run's own clock.
        if self._suspended_at is not None and (before := last_row(self._metrics)):
            pause_ends = before["seconds"] + time.monotonic() - self._suspended_at
        signal_all(self._process, signal.SIGCONT)
        first = self._await_row(pause_ends, 0, stop)
        began, used_before = time.monotonic(), cpu_seconds(self._process)
        self._await_row(first["seconds"] + window, first["update"] + _LEAST_UPDATES, stop)
        busy = (cpu_seconds(self._process) - used_before) / (time.monotonic() - began)
        signal_all(self._process, signal.SIGSTOP)
        self._suspended_at = time.monotonic()
        self._rows.clear()
        self._follower.catch_up()
        rows = [row for row in self._rows if row["update"] >= first["update"]]
        return sample_of(rows)._replace(busy_cores=busy, moment=(began + self._suspended_at) / 2)

    def resident_bytes(self) -> int:
        return resident_bytes(self._process)

    def close(self) -> None:
        signal_all(self._process, signal.SIGCONT)  # Or its helpers could not act on SIGTERM.
        self._opened.close()

    def _await_row(self, seconds: float, update: int, stop: Stop) -> Row:
        while True:
            row = last_row(self._metrics) or {}
            # A replay buffer fills before learning starts.
            if row.get("update_seconds") and row["seconds"] >= seconds and row["update"] >= update:
                return row
            if (status := self._process.poll()) is not None:
                cause = self._output.last_error() or f"it ended with {describe_status(status)}"
                raise (InputError if status == 2 else RunError)(cause)
            if stop():
                raise Stopped
            time.sleep(_POLL_SECONDS)


class Copies:
    """A `Launch` on each of several cores. They share nothing but the machine."""

    def __init__(self, settings: dict[str, Any], cores: list[int]) -> None:
        self._launches, self._started = list[Launch](), False
        with contextlib.ExitStack() as opened:
            for core in cores:
                launch = opened.enter_context(contextlib.closing(Launch(settings, [core])))
                self._launches.append(launch)
            self._opened = opened.pop_all()

    def sample(self, window: float, stop: Stop) -> Sample:
        """The slowest one's, as shards would all wait for that."""
        with ThreadPoolExecutor(len(self._launches)) as threads:
            if not self._started:  # None is timed while another still compiles.
                list(threads.map(lambda launch: launch.sample(0, stop), self._launches))
            self._started = True
            samples = threads.map(lambda launch: launch.sample(window, stop), self._launches)
            return min(samples, key=lambda sample: sample.steps_per_second)

    def resident_bytes(self) -> int:
        return sum(launch.resident_bytes() for launch in self._launches)

    def close(self) -> None:
        self._opened.close()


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

    rollouts = [row.get("rollout_seconds") or 0 for row in rows[1:]]
    return Sample(
        steps / seconds,
        steps / updates,
        {name: spent / updates for name, spent in phases.items()},
        statistics.stdev(rollouts) if len(rollouts) > 1 else 0.0,
        1.0,
        mean("all_reduces"),
        mean("all_reduce_bytes"),
        mean(NOISE_SCALE.denominator),
        mean(NOISE_SCALE.numerator),
        mean("gradient_age"),
    )
