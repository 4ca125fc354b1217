"""A JAX trace of a few updates."""

import logging
from pathlib import Path

import jax

_log = logging.getLogger("shoal")


class Trace:
    """Covers the `updates` of a launch, counted from 0, if there is a folder to write to."""

    def __init__(self, folder: str | Path | None, updates: range) -> None:
        self._folder, self._updates, self._next, self._running = folder, updates, 0, False

    def step(self) -> None:
        """Call before each update."""
        if self._folder and self._next == self._updates.start:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0
            try:
                jax.profiler.start_trace(self._folder, profiler_options=options)
                self._running = True
            except RuntimeError as error:
                _log.warning("--profile writes no trace: %s", error)
        elif self._next == self._updates.stop:
            self.close()
        self._next += 1

    def close(self) -> None:
        if self._running:
            self._running = False
            jax.profiler.stop_trace()
