"""The parent's side of a Hogwild run. It only watches: no worker ever waits for it."""

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from ...agents import Agent, AgentState
from ...envs import InputError, RunError, nameless_file
from ..compilation import unoptimised_jit
from ..counters import Count, share_done
from ..machine.cores import claimed_cores, cores_to_pin, usable_cores
from ..machine.gpus import usable_gpus
from ..machine.memory import require_workers_fit
from ..profiling.stopwatch import Stopwatch
from ..rollouts.cohorts import Cohorts
from ..rollouts.episodes import LENGTH, RETURN
from ..rollouts.threads import ActorThreads
from ..runner.interface import Changes, Position, SpanRequest, WhileWaiting
from ..runner.reports import Evaluation, Span, UpdateReport
from ..runner.setup import Setup
from ..seeds import Stream, env_seeds, root_key
from ..state import RunState
from ..stopping import Stopped
from .config import HogwildConfig, count_workers
from .processes import GRACE_SECONDS, Message, WorkerProcess
from .reports import PERIOD_SECONDS, combine
from .shared_memory import attach, write
from .worker import Assignment
from .worker_pool import WorkerPool

# A worker names a hang of its environment itself, so it is given a little longer for that.
_SPARE_SECONDS = 3.0
_log = logging.getLogger("shoal")


class WorkerCommand(NamedTuple):
    """How a worker builds the run's agent and environment: `python -m module`, given `settings`."""

    module: str
    settings: dict[str, Any]
    timeout: float = 0.0
    """The seconds without progress after which a worker is replaced; 0 for never."""
    trace: str | None = None
    """A folder, to which the first worker writes a JAX trace."""


class HogwildRunner:
    """A `Runner`, whose span is what the workers did in a fifth of a second, or since the last.

    Workers go on while the host logs, saves and evaluates, so that time is not charged.
    """

    def __init__(
        self, setup: Setup, command: WorkerCommand, config: HogwildConfig, workers: int
    ) -> None:
        """With no `workers`, there is one for each core."""
        self._setup, self._command, self._config = setup, command, config
        self._cores, self._gpus = usable_cores(), _gpus(config)
        self._workers = count_workers(workers, len(self._cores))
        self._pool = WorkerPool(self._workers, config.restarts, self._spawn)
        self._file = nameless_file()
        self._evaluation_thread, self._closed = ActorThreads(1), False
        self._evaluator = setup._replace(stop=lambda: self._closed or setup.stop()).evaluator()
        self._under_way: list[Future[Evaluation]] = []
        self._evaluation_owed, self._claims = False, contextlib.ExitStack()

    def new_states(self, seeds: Sequence[int], changes: Sequence[Changes]) -> list[RunState]:
        """The workers have the environments, so the state has none."""
        agent, window = self._setup.agent, self._setup.window
        first = unoptimised_jit(lambda key: RunState.first(agent, key, 0, 1, window, None))
        return [jax.device_get(first(root_key(seed))) for seed in seeds]

    def start(
        self, states: Sequence[RunState], changes: Sequence[Changes], while_waiting: WhileWaiting
    ) -> None:
        if self._workers > len(self._cores):
            _log.warning(
                "%d workers share %d physical core(s). Unless the environment spends its time "
                "waiting, the extra ones only make gradients older",
                *(self._workers, len(self._cores)),
            )
        (self._run,), setup, self._cohorts = states, self._setup, Cohorts()
        run, state = Position.of(self._run), self._run.agent
        self._total_steps = int(self._run.total_steps)
        self._shared = shared = attach(self._file.fileno(), state, self._workers)
        write(shared.state, state)
        shared.steps[-1], shared.updates[-1] = run.steps, state.version
        shared.refreshed_at[...] = shared.version
        self._seeds = env_seeds(run.seed, Stream.TRAINING, run.updates, setup.num_envs).tolist()
        self._own_cores = self._claims.enter_context(claimed_cores(self._workers, cores_to_pin()))
        self._pool.start()
        while_waiting()
        while not (self._pool.ready or setup.stop()):
            self._pool.listen(0.05)
        if setup.validation.episodes and not setup.stop():
            self._evaluator.require_room()

    def advance(
        self, request: SpanRequest, watch: Stopwatch, while_waiting: WhileWaiting
    ) -> list[Span]:
        self._pool.release()
        while_waiting()
        try:
            reports, steps = self._await_reports()
            ended = all(future.done() for future in self._under_way)
            evaluations = self._collect_evaluations() if ended else []
            update = self._take_state(reports, steps)
        except Stopped:
            return [Span([])]
        except Exception as error:
            return [Span([], error)]
        watch.finish()
        for report in reports:
            watch.add(report["profile"], 1 / self._workers)
        self._begin_owed_evaluation()
        return [Span([update], evaluations=evaluations)]

    def evaluate(self, runs: Sequence[int], watch: Stopwatch, last: bool) -> list[Evaluation]:
        """Only the last evaluation is waited for. Another begins once the one before has ended."""
        if not last:
            self._evaluation_owed = True
            self._begin_owed_evaluation()
            return []
        with watch.phase("evaluation"):
            self._pool.close()
            earlier = self._collect_evaluations()
            return [*earlier, self._score(self._run)]

    def keep_as_best(self, evaluations: Sequence[Evaluation]) -> None:
        assert evaluations[-1].policy is not None
        self._run = self._run._replace(best=evaluations[-1].policy)

    def change(self, run: int, changes: Changes) -> None:
        raise InputError("Hogwild's workers keep the settings that they start with.")

    def copy_runs(self, parents: Mapping[int, int]) -> None:
        raise InputError("Hogwild's workers train one run, and no population.")

    def fetch(self, runs: Sequence[int]) -> list[RunState]:
        return [self._run]

    def close(self) -> None:
        self._closed = True
        self._pool.close()
        self._evaluation_thread.close()
        self._file.close()
        self._claims.close()

    def _await_reports(self) -> tuple[list[Message], int]:
        """The workers' next reports, and the steps that they have taken in all."""
        pool, reports = self._pool, []
        while not (reports or self._finished()):
            if self._setup.stop():
                raise Stopped
            reports += pool.listen(PERIOD_SECONDS, self._finished)
            if timeout := self._command.timeout:
                pool.check_heartbeats(self._shared.heartbeats.tolist(), timeout + _SPARE_SECONDS)
        steps = self._shared.total_steps
        if steps >= self._total_steps:
            reports += pool.listen(GRACE_SECONDS, self._finished)
            pool.close()
            steps = self._shared.total_steps
        return reports, steps

    def _take_state(self, reports: list[Message], steps: int) -> UpdateReport:
        """Copy the shared state, and say what has happened since the last copy."""
        version = self._shared.version
        state = jax.tree.map(np.array, self._shared.state)
        episodes, diagnostics = combine(reports)
        numbers = [*jax.tree.leaves(state), *diagnostics.values()]
        if not all(np.isfinite(leaf).all() for leaf in numbers):
            raise RunError(
                "the workers made the parameters or losses non-finite. Lower the learning rate"
            )
        run, recent, return_sum, counted = self._run, self._run.recent, 0.0, 0
        for episode in episodes:  # One report may hold many cohorts.
            self._cohorts.add([episode])
            if len(self._cohorts.in_later) == self._workers * self._setup.num_envs:
                totals = self._cohorts.take_earlier()
                recent, (total, count) = recent.with_cohort(totals), totals[RETURN]
                return_sum, counted = return_sum + total, counted + int(count)
        means = {LENGTH: None} | recent.known()
        update = UpdateReport(
            steps - int(run.steps),
            version - int(run.agent.version),
            len(episodes),
            return_sum,
            means.pop(RETURN, None),
            diagnostics | {"restarts": self._pool.replaced},
            means,
            counted=counted,
        )
        done = share_done(steps, self._total_steps, self._setup.earlier_totals)
        progress = np.asarray(done, state.progress.dtype)
        self._run = run._replace(
            agent=state._replace(version=np.int32(version), progress=progress),
            recent=recent,
            steps=Count.of(steps),
            updates=run.updates + update.updates,
        )
        return update

    def _begin_owed_evaluation(self) -> None:
        if self._evaluation_owed and not self._under_way and not self._finished():
            self._evaluation_owed, now = False, self._run
            self._under_way = self._evaluation_thread.submit(
                lambda *_: self._score(now), self._setup.stop
            )

    def _collect_evaluations(self) -> list[Evaluation]:
        futures, self._under_way = self._under_way, []
        return self._evaluation_thread.gather(futures, self._setup.stop)

    def _score(self, run: RunState) -> Evaluation:
        setup, at = self._setup, Position.of(run)
        counts = [(at.seed, at.updates)]
        (means,) = setup.validation.means(self._evaluator, run.agent, counts, setup.group)
        return Evaluation(0, at.steps, means, run.agent)

    def _finished(self) -> bool:
        return self._shared.total_steps >= self._total_steps

    def _spawn(self, number: int, launch_index: int) -> WorkerProcess:
        setup, entropy = self._setup, [*self._seeds, launch_index]
        job = Assignment(
            number, self._workers, setup.num_envs, self._total_steps, entropy, setup.earlier_totals
        )
        instructions = {
            "settings": self._command.settings,
            "job": job,
            "trace": None if launch_index else self._command.trace,
            "cores": self._own_cores[number : number + 1],
        }
        variables = {"JAX_PLATFORMS": "cpu"}
        if self._gpus:
            gpu = self._gpus[number % len(self._gpus)]
            variables = {"CUDA_VISIBLE_DEVICES": gpu, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        variables["JAX_ENABLE_X64"] = str(jax.config.values["jax_enable_x64"])
        variables["PJRT_NPROC"] = "1"  # XLA's threads, as for a worker that is pinned.
        return WorkerProcess(self._command.module, instructions, self._file.fileno(), variables)


def require_workers_can_run(
    config: HogwildConfig, workers: int, agent: Agent, state: AgentState
) -> None:
    """Check the agent, devices and memory. Only the shapes of `state` are used."""
    if agent.phases is None:
        raise InputError(
            "Hogwild runs an update in parts, and this agent has no `phases` for its own update. "
            "Give it some, or use --schedule=sync."
        )
    _gpus(config)
    count = count_workers(workers, len(usable_cores()))
    require_workers_fit(count, math.ceil(config.delay / count), state)


def _gpus(config: HogwildConfig) -> list[str]:
    """CUDA's names for the GPUs that workers are to use."""
    if config.device == "cpu":
        return []
    if not (gpus := usable_gpus()):
        raise InputError("hogwild.device=gpu, but JAX has no GPU. Use --hogwild.device=cpu.")
    return [gpu.name for gpu in gpus]
