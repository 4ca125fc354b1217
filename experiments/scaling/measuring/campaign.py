"""Running and repeating trials within a time budget."""

import contextlib
import logging
import time
from dataclasses import dataclass, field

from ....envs import InputError, RunError
from ....launch import Stop, Stopped
from ....launch.machine import host_memory
from ...experiment import Experiment
from .links import Link, measure_link
from .machine import Machine
from .plan import BASE, Trial, base_settings, plan
from .trials import Copies, Launch, Sample

_WINDOWS_SHARE = 0.03  # Of the budget, for all the repeats of one trial.
_WINDOW_SECONDS = 1.0, 10.0
_MEMORY_SHARE = 0.5  # For suspended trials.
_BETWEEN_BASES = 2  # Other timings, so that each is next to one of the base.
_NO_TIME = "no time left"
_WAITING_BELOW = 0.5  # Of a core, in use by the base trial.
_log = logging.getLogger("shoal")


@dataclass
class Findings:
    samples: dict[Trial, list[Sample]] = field(default_factory=dict)
    skipped: dict[Trial, str] = field(default_factory=dict)
    """Why each trial with no sample has none."""
    links: dict[str, Link] = field(default_factory=dict)
    """Between `devices`, and between `processes`."""


class Campaign:
    """Trials repeat in rounds, and wait suspended between them if they can.

    Machines drift, so the base trial is timed again and again among the others.
    """

    def __init__(
        self, experiment: Experiment, machine: Machine, deadline: float, stop: Stop, quiet: bool
    ) -> None:
        self._experiment, config = experiment, experiment.config
        self._config, self._machine, self._deadline, self._quiet = config, machine, deadline, quiet
        self._stop = lambda: stop() or time.monotonic() > deadline
        self._found, self._kept = Findings(), dict[Trial, Launch | Copies]()
        self._since_base = 0
        self._launch_seconds = dict[Trial, float]()
        # Workers or a pipeline would carry a pause into later rows; a user's own environment may
        # hold a port or a lock; and an accelerator's memory is scarce.
        shareable = config.env.backend != "gymnasium"
        keeps = config.schedule == "sync" and shareable and not machine.accelerators
        self._room = _MEMORY_SHARE * host_memory() if keeps else 0

    def run(self, repeats: int) -> Findings:
        """Raises `Stopped` if not even the base trial ends."""
        least, most = _WINDOW_SECONDS
        each = _WINDOWS_SHARE * (self._deadline - time.monotonic()) / repeats
        self._window, found = min(max(each, least), most), self._found
        try:
            self._sample(BASE)
            waits = found.samples[BASE][0].busy_cores < _WAITING_BELOW
            needed, extra = plan(self._experiment, self._machine, waits)
            found.skipped = dict.fromkeys([*needed, *extra], _NO_TIME)
            with contextlib.suppress(Stopped):
                self._measure_links()
                self._rounds(needed, extra, repeats)
        finally:
            for trial in list(self._kept):
                self._end(trial)
        found.skipped = {t: why for t, why in found.skipped.items() if t not in found.samples}
        return found

    def _measure_links(self) -> None:
        """Without them there is no forecast, but the trials can still be reported."""
        if self._config.schedule == "hogwild" or self._machine.accelerators == 1:
            return
        try:
            for name, processes in (("devices", 1), ("processes", 2)):
                self._found.links[name] = measure_link(processes, self._machine.cores, self._stop)
        except RunError as error:
            _log.warning("there will be no forecast, as %s", error)

    def _rounds(self, needed: list[Trial], extra: list[Trial], repeats: int) -> None:
        for trial in needed:
            self._attempt(trial)
        for left in reversed(range(repeats - 1)):
            if self._since_base:
                self._attempt(BASE)
            for trial in needed:
                self._attempt(trial)
            # Repeats that need no new start come before trials that do.
            with_base = [*needed, *[BASE] * (1 + len(needed) // _BETWEEN_BASES)]
            owed = left * sum(self._seconds(t) for t in with_base if t in self._kept)
            for trial in extra:
                self._attempt(trial, 0 if trial in self._kept else owed)
        for trial in extra:
            self._attempt(trial)

    def _attempt(self, trial: Trial, reserved: float = 0) -> None:
        """A trial that is sure to be cut off would only take the time of others."""
        failed = self._found.skipped.get(trial, _NO_TIME) != _NO_TIME
        if failed or time.monotonic() + 0.7 * self._seconds(trial) + reserved > self._deadline:
            return
        try:
            self._sample(trial)
        except (InputError, RunError) as error:
            self._found.skipped[trial] = str(error)
            self._end(trial)
        if self._since_base >= _BETWEEN_BASES and trial != BASE and BASE in self._kept:
            self._attempt(BASE)

    def _seconds(self, trial: Trial) -> float:
        """About how long its next sample will take."""
        samples = self._found.samples
        like = samples.get(trial, samples[BASE])[-1]
        update = like.steps / like.steps_per_second
        if trial in self._kept:
            return update + max(self._window, 2 * update)
        guess = max(self._launch_seconds[BASE], 3 * update * trial.batch / trial.count)
        return self._launch_seconds.get(trial, guess)

    def _sample(self, trial: Trial) -> None:
        began, earlier = time.monotonic(), self._found.samples.get(trial, [])
        if is_new := trial not in self._kept:
            settings = base_settings(self._config) | dict(trial.changes)
            settings["seed"] = (settings["seed"] + len(earlier)) % 2**63
            start = Copies if trial.kind == "copies" else Launch
            self._kept[trial] = start(settings, self._machine.cores[: trial.cores])
        sample = self._kept[trial].sample(self._window, self._stop)
        self._found.samples[trial] = [*earlier, sample]
        self._since_base = 0 if trial == BASE else self._since_base + 1
        if is_new:
            self._launch_seconds[trial] = time.monotonic() - began
            if sum(launch.resident_bytes() for launch in self._kept.values()) >= self._room:
                self._end(trial)
        if not self._quiet:
            speed, left = f"{sample.steps_per_second:,.0f}", self._deadline - time.monotonic()
            what = f"{trial.cores} core(s) {trial.flags}".strip()
            _log.info("%s: %s steps/s; %.0f s left", what, speed, max(left, 0))

    def _end(self, trial: Trial) -> None:
        if launch := self._kept.pop(trial, None):
            launch.close()
