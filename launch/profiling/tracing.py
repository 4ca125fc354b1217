"""A JAX trace of a few updates."""

import logging
from pathlib import Path

import jax

_log = logging.getLogger("shoal")


class Trace:
    """Covers the given `turns` of a loop, counted from 0, if there is a folder to write to."""

    def __init__(self, folder: str | Path | None, turns: range) -> None:
        self._folder, self._turns, self._next, self.running = folder, turns, 0, False

    def step(self) -> None:
        """Call this before each turn."""
        if self._folder and self._next == self._turns.start:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0
            try:
                jax.profiler.start_trace(self._folder, profiler_options=options)
                self.running = True
            except RuntimeError as error:
                _log.warning("--profile writes no trace: %s", error)
        elif self._next == self._turns.stop:
            self.close()
        self._next += 1

    def close(self) -> None:
        if self.running:
            self.running = False
            jax.profiler.stop_trace()
