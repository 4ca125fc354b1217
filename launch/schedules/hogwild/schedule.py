"""The parent's side of a Hogwild run. It only watches: no worker ever waits for it."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ....agents import AgentState
from ....envs import InputError, RunError
from ...machine.cores import physical_cores
from ...machine.memory import require_workers_fit
from ...mesh import visible_gpus
from ...profiling.stopwatch import Stopwatch
from ...rollouts.episodes import Tally
from ...rollouts.records import Stop, Stopped
from ..interface import Iteration
from .config import HogwildConfig, count_workers
from .processes import GRACE_SECONDS, Message, WorkerProcess
from .reports import PERIOD_SECONDS, combine
from .shared_memory import attach, nameless_file, write
from .worker import Assignment
from .worker_pool import Crew

_log = logging.getLogger("shoal")


class Recipe(NamedTuple):
    """How a worker builds the run's agent and environment: `python -m module`, given `settings`."""

    module: str
    settings: dict[str, Any]
    trace: str | None = None
    """A folder, to which the first worker writes a JAX trace."""


class Hogwild:
    """An iteration is whatever the workers did in a fifth of a second, or since the last one."""

    asynchronous = True

    def __init__(
        self, recipe: Recipe, config: HogwildConfig, workers: int, steps: range, stop: Stop
    ) -> None:
        """`steps` are those left to take. With no `workers`, there is one for each core."""
        self._recipe, self._config, self._steps, self._stop = recipe, config, steps, stop
        self._cores, self._gpus = physical_cores(), _gpus(config)
        self._workers = count_workers(workers, len(physical_cores()))
        self._crew, self._file = Crew(self._workers, config.restarts, self._spawn), nameless_file()

    def start(self, state: AgentState, seeds: np.ndarray) -> Any:
        if self._workers > len(self._cores):
            _log.warning(
                "%d workers share %d physical core(s). Unless the environment's steps wait, "
                "the extra ones only make gradients older",
                *(self._workers, len(self._cores)),
            )
        self._shared = shared = attach(self._file.fileno(), state, self._workers)
        write(shared.state, state)
        self._seeds, self._seen = seeds.tolist(), (self._steps.start, int(state.version))
        shared.steps[-1], shared.updates[-1] = self._seen
        shared.target_version[...] = shared.version
        self._crew.start()
        while not (self._crew.ready or self._stop()):
            self._crew.listen(0.05)
        return ()

    def iterate(self, state: AgentState, actors: Any, key: np.ndarray, stop: Stop) -> Iteration:
        shared, crew, reports = self._shared, self._crew, []
        crew.release()
        while not (reports or self._finished()):
            if stop():
                raise Stopped
            reports += crew.listen(PERIOD_SECONDS, self._finished)
        steps = shared.total_steps
        if steps >= self._steps.stop:
            deadline = time.monotonic() + GRACE_SECONDS
            while crew.working and time.monotonic() < deadline:
                reports += crew.listen(0.01, self._finished)
            crew.close()
            steps = shared.total_steps

        version, now = shared.version, jax.tree.map(np.array, shared.state)
        returns, diagnostics, seconds = combine(reports)
        numbers = [*jax.tree.leaves(now), *diagnostics.values()]
        if not all(np.isfinite(leaf).all() for leaf in numbers):
            raise RunError(
                "the workers made the parameters or losses non-finite. Lower the learning rate"
            )
        tally = Tally(steps - self._seen[0], version - self._seen[1], len(returns), returns)
        self._seen, diagnostics["restarts"] = (steps, version), crew.replaced
        now = now._replace(version=np.int32(version), progress=state.progress)
        watch = Stopwatch()
        for report in reports:
            watch.add(report["profile"], 1 / self._workers)
        return Iteration(now, actors, tally, diagnostics, seconds, watch.finish())

    def settle(self, stop: Stop) -> None:
        pass

    def close(self) -> None:
        self._crew.close()
        self._file.close()

    def _finished(self) -> bool:
        return self._shared.total_steps >= self._steps.stop

    def _spawn(self, number: int, birth: int, deliver: Callable[[Message], None]) -> WorkerProcess:
        entropy = [*self._seeds, birth]
        orders = {
            "settings": self._recipe.settings,
            "job": Assignment(number, self._workers, len(self._seeds), self._steps.stop, entropy),
            "trace": None if birth else self._recipe.trace,
            "core": self._cores[number % len(self._cores)],
        }
        variables = {"JAX_PLATFORMS": "cpu"}
        if self._gpus:
            gpu = self._gpus[number % len(self._gpus)]
            variables = {"CUDA_VISIBLE_DEVICES": gpu, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        variables["JAX_ENABLE_X64"] = str(jax.config.values["jax_enable_x64"])
        return WorkerProcess(self._recipe.module, orders, self._file.fileno(), variables, deliver)


def require_workers_can_run(config: HogwildConfig, workers: int, state: AgentState) -> None:
    """Check devices and memory. Only the shapes of `state` are used."""
    _gpus(config)
    count = count_workers(workers, len(physical_cores()))
    require_workers_fit(count, math.ceil(config.delay / count), state)


def _gpus(config: HogwildConfig) -> list[str]:
    """CUDA's names for the GPUs that workers are to use."""
    if config.device == "cpu":
        return []
    if not (gpus := visible_gpus()):
        raise InputError("hogwild.device=gpu, but JAX has no GPU. Use --hogwild.device=cpu.")
    return gpus
