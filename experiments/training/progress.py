"""Showing how a run is going, on standard error."""

import contextlib
import datetime
import math
import sys
import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_PLAIN_PERIOD_SECONDS = 10


class ProgressDisplay:
    """A bar on a terminal, and a plain line every few seconds elsewhere."""

    def __init__(self, total: int, quiet: bool, log: Callable[[str], None] | None = None) -> None:
        """`log` gets the plain lines in any case."""
        self._log, self._shown, self._ended = log, None, False
        self._total, self._quiet, self._printed = total, quiet, -math.inf
        console = Console(stderr=True)
        columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False)
        self._task = self._bar.add_task("starting environments and compiling", total=total)
        self._live = not quiet and (console.is_interactive or console.is_jupyter)

    def __enter__(self) -> "ProgressDisplay":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bar.stop()

    def set_total(self, total: int) -> None:
        self._total = total
        self._bar.update(self._task, total=total)

    def note(self, text: str) -> None:
        """Say what is going on while no steps are taken."""
        if not self._quiet:
            _print(text)

    def show(
        self, steps: int, score: float | None, speed: float | None, success: float | None = None
    ) -> None:
        if steps == self._shown:
            return
        self._shown, speed, left = steps, speed or 0, max(self._total - steps, 0)
        text = (
            f"{steps:,}/{self._total:,} steps  "
            f"return {'-' if score is None else f'{score:,.1f}'}  "
            f"{'' if success is None else f'success {success:.0%}  '}"
            f"{f'{speed:,.0f}' if speed else '-'} steps/s  "
            f"{datetime.timedelta(seconds=round(min(left / speed, 1e12))) if speed else '-'} left"
        )
        just_ended = not left and not self._ended
        due = just_ended or time.monotonic() - self._printed >= _PLAIN_PERIOD_SECONDS
        self._ended = not left
        if self._live:
            self._bar.update(self._task, completed=steps, description=text)
        elif due and not self._quiet:
            _print(text)
        if due:
            self._printed = time.monotonic()
            if self._log:
                self._log(text)


def _print(text: str) -> None:
    with contextlib.suppress(OSError):  # Whatever was reading may have gone.
        print(text, file=sys.stderr, flush=True)
