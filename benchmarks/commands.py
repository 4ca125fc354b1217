"""`shoal` commands that start side by side, as compiling takes long, and are then timed in turn."""

import contextlib
import json
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness import SHOAL, flags, metrics, steady_speed, with_returns

from shoal.experiments.runs.metrics import last_row
from shoal.experiments.scaling.measuring.trials import sample_of
from shoal.experiments.training.pacing import SPAN_SECONDS
from shoal.launch.machine.cores import cpus_by_core

Result = dict[str, Any]
_POLL_SECONDS = 0.1
_UNDISTURBED = {"checkpoint_seconds": 1e9, "time_phases": "never"}  # Both go by the clock.


class Case(NamedTuple):
    settings: dict[str, Any]
    variables: Mapping[str, str] = {}
    cores: slice = slice(None)
    """Those of the machine's that it may use."""
    command: str = "train"


class Command:
    """A case's process, with a folder of its own and an empty cache."""

    def __init__(self, case: Case, opened: contextlib.ExitStack) -> None:
        folder = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        self.out, self._log, self._began = folder / "out", folder / "log", time.monotonic()
        self._run = self.out if case.command == "train" else self.out / "trial-0000"
        cpus = ",".join(map(str, cpus_by_core()[case.cores]))
        words = [SHOAL, case.command, *flags(case.settings), f"--out={self.out}", "--quiet"]
        self._process = subprocess.Popen(
            ["taskset", "--cpu-list", cpus, *words],
            cwd=Path(__file__).parent,
            env=os.environ | {"XDG_CACHE_HOME": str(folder), **case.variables},
            stdout=opened.enter_context(self._log.open("w")),
            stderr=subprocess.STDOUT,
        )
        opened.enter_context(self._process)
        opened.callback(self._process.kill)
        self._suspended_at: float | None = None

    def suspend_if_learning(self) -> bool:
        """Returns whether it is out of the others' way."""
        if not self._suspended_at and any(r.get("update_seconds") != 0 for r in metrics(self._run)):
            self._process.send_signal(signal.SIGSTOP)
            self._suspended_at = time.monotonic()
        return bool(self._suspended_at) or self._process.poll() is not None

    def finish(self, seconds: float, score: float = math.inf) -> Result:
        """Let it run until it ends, or logs a training return of `score`, or for so long."""
        timed_from, resumed = 0.0, time.monotonic()
        if self._suspended_at:  # By then, on the run's clock, the suspended span has ended.
            pause = resumed - self._suspended_at
            timed_from = metrics(self._run)[-1]["seconds"] + pause + 2 * SPAN_SECONDS
        self._process.send_signal(signal.SIGCONT)
        while self._process.poll() is None and time.monotonic() < resumed + seconds:
            row = last_row(self._run / "metrics.jsonl") or {}
            if (row.get("episode_return") or -math.inf) >= score:
                break
            time.sleep(_POLL_SECONDS)
        whole, status = time.monotonic() - self._began, self._process.poll()
        self._process.kill()
        rows = metrics(self._run)
        timed = [row for row in rows if row["seconds"] >= timed_from]
        if len(timed) < 2 or status:
            return {"status": status, "rows": len(rows), "errors": self._log.read_text()[-700:]}
        sample, returns = sample_of(timed), with_returns(rows)
        return {
            "steps": rows[-1]["step"],
            "return": returns[-1]["episode_return"] if returns else None,
            "eval_return": rows[-1].get("eval_return"),
            "steps_per_second": steady_speed(timed),
            "in_training_alone": sample.steps_per_second,
            "milliseconds": {name: round(1e3 * each, 2) for name, each in sample.phases.items()},
            **({} if self._suspended_at else {"first_row": rows[0]["seconds"], "seconds": whole}),
        }

    def summaries(self) -> list[dict[str, Any]]:
        return [json.loads(path.read_text()) for path in sorted(self.out.rglob("summary.json"))]


@contextlib.contextmanager
def started(*cases: Case) -> Iterator[list[Command]]:
    with contextlib.ExitStack() as opened:
        yield [Command(case, opened) for case in cases]


def in_turns(cases: Mapping[str, Case], start: float, each: float) -> Iterator[tuple[str, Result]]:
    """They have `start` seconds to begin learning, and then at most `each` with the machine."""
    with contextlib.ExitStack() as opened:
        commands = {
            name: Command(case._replace(settings=case.settings | _UNDISTURBED), opened)
            for name, case in cases.items()
        }
        deadline = time.monotonic() + start
        late = [*commands]
        while late and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            late = [name for name in late if not commands[name].suspend_if_learning()]
        for name in late:
            yield name, commands.pop(name).finish(0)
        for name, command in commands.items():
            yield name, command.finish(each)
