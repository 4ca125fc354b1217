"""Running and repeating trials within a time budget."""

import contextlib
import logging
import time
from dataclasses import dataclass, field

from ...configs import RunConfig
from ...envs import InputError, RunError
from ...launch.rollout import Stop, Stopped
from .links import Link, measure_link
from .machine import Machine
from .plan import BASE, Trial, base_settings, plan
from .trials import Sample, run_trial

_WINDOW_SHARE, _WINDOW_SECONDS = 0.01, (1.0, 10.0)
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
    """Repeats are whole launches with seeds of their own, in rounds, as machines drift."""

    def __init__(
        self, config: RunConfig, machine: Machine, deadline: float, stop: Stop, quiet: bool
    ) -> None:
        self._config, self._machine, self._deadline, self._quiet = config, machine, deadline, quiet
        self._stop = lambda: stop() or time.monotonic() > deadline
        least, most = _WINDOW_SECONDS
        self._window = min(max(_WINDOW_SHARE * (deadline - time.monotonic()), least), most)
        self._found, self._cost = Findings(), dict[Trial, float]()

    def run(self, repeats: int) -> Findings:
        """Raises `Stopped` if not even the base trial ends."""
        found = self._found
        self._sample(BASE)
        waits = found.samples[BASE][0].busy_cores < _WAITING_BELOW
        needed, extra = plan(self._config, self._machine, waits)
        found.skipped = dict.fromkeys([*needed, *extra], "no time left")
        with contextlib.suppress(Stopped):
            if self._config.schedule != "hogwild":
                for name, processes in (("devices", 1), ("processes", 2)):
                    found.links[name] = measure_link(processes, self._machine.cores, self._stop)
            queue = list(needed)
            for _ in range(repeats - 1):
                queue += [BASE, *needed, *extra]
            failed = set()
            for trial in [*queue, *extra]:
                if trial not in failed and self._fits(trial):
                    try:
                        self._sample(trial)
                    except (InputError, RunError) as error:
                        found.skipped[trial] = str(error)
                        failed.add(trial)
        found.skipped = {t: why for t, why in found.skipped.items() if t not in found.samples}
        return found

    def _fits(self, trial: Trial) -> bool:
        """A trial that is sure to be cut off would only take the time of others."""
        base = self._found.samples[BASE][0]
        updates = 3 * trial.batch / trial.count * base.steps / base.steps_per_second
        expected = 0.7 * self._cost.get(trial, max(self._cost[BASE], updates))
        return time.monotonic() + expected < self._deadline

    def _sample(self, trial: Trial) -> None:
        began, earlier = time.monotonic(), self._found.samples.get(trial, [])
        settings = base_settings(self._config) | dict(trial.changes)
        settings["seed"] = (settings["seed"] + len(earlier)) % 2**63
        sample = run_trial(settings, self._machine.cores[: trial.cores], self._window, self._stop)
        self._found.samples[trial], self._cost[trial] = [*earlier, sample], time.monotonic() - began
        if not self._quiet:
            speed, left = f"{sample.steps_per_second:,.0f}", self._deadline - time.monotonic()
            what = f"{trial.cores} core(s) {trial.flags}".strip()
            _log.info("%s: %s steps/s; %.0f s left", what, speed, max(left, 0))
