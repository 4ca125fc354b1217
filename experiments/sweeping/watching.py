"""Following a sweep's trials, wherever they run."""

import logging
import time
import traceback

from ...envs import InputError, RunError, describe
from ..runs.metrics import Callback, Row, last_row
from ..runs.writer import as_failed_write
from ..training.progress import ProgressDisplay
from .folder import Trial

_SETTLING_SECONDS = 1
_log = logging.getLogger("shoal")


class Watch:
    """Shows the steps of all trials together, and the best return that any has now."""

    def __init__(
        self, display: ProgressDisplay, callback: Callback, shows_return: bool = False
    ) -> None:
        """Trials of different tasks have no best return to show."""
        self._shows_return = shows_return
        self._display, self._callback, self._began = display, callback, None
        self._steps: dict[int, int] = {}
        self._returns: dict[int, float] = {}
        self._best: float | None = None
        self._total = self._earlier = 0

    def expect(self, trials: list[Trial], total: int) -> None:
        """Add trials, which may have taken steps already. The sweep will take `total` in all."""
        steps = {t.number: (last_row(t.folder.metrics) or {}).get("step", 0) for t in trials}
        self._steps |= steps
        new = sum(steps.values())
        self._total, self._earlier = self._total + new, self._earlier + new
        self._display.set_total(total)

    def note(self, text: str) -> None:
        self._display.note(text)

    def rows(self, trial: Trial) -> Callback:
        def see(row: Row) -> object:
            self._total += row["step"] - self._steps.get(trial.number, 0)
            self._steps[trial.number] = row["step"]
            if self._shows_return and row["episode_return"] is not None:
                self._take_return(trial.number, row["episode_return"])
            self._show()
            return self._callback(trial.labelled(row))

        return see

    def _take_return(self, number: int, score: float) -> None:
        before, self._returns[number] = self._returns.get(number), score
        if self._best is None or score >= self._best:
            self._best = score
        elif before == self._best:  # Only then are all searched, as there may be thousands.
            self._best = max(self._returns.values())

    def _show(self) -> None:
        """The speed is that since the first row, so that compiling does not count."""
        self._began = self._began or time.monotonic()
        seconds = time.monotonic() - self._began
        speed = (self._total - self._earlier) / seconds if seconds > _SETTLING_SECONDS else None
        self._display.show(self._total, self._best, speed)

    def ended(self, trial: Trial) -> None:
        if (outcome := trial.folder.outcome())["status"] == "failed":
            _log.warning("%s failed, and the others go on: %s", trial.name, outcome.get("error"))

    def fail(self, trial: Trial, error: Exception) -> None:
        if failed_write := as_failed_write(error):  # It would fail every other trial too.
            raise failed_write
        if isinstance(error, InputError | RunError):
            trial.fail(str(error))
        else:
            trial.fail("".join([*traceback.format_exception(error), describe(error)]))
        self.ended(trial)
