"""Choosing where each of a sweep's trials runs, and running it there."""

import contextlib
import logging
import math
import traceback
from collections.abc import Sequence

import jax

from ...configs import RunConfig, amend
from ...envs import InputError, RunError, describe
from ...launch import Stop, make_mesh, visible_gpus
from ...launch.cluster import JobRequest
from ...launch.machine import available_cores, physical_cores
from ..distributed.delegation import launcher
from ..experiment import known_only_here
from ..runs.writer import as_failed_write
from ..training.command import run_request
from ..training.request import Request
from .folder import SweepFolder, Trial
from .groups import Groups, group_of
from .plan import Plan
from .pool import PinnedJob, run_elsewhere
from .population import Population
from .watching import Watch

Work = list[tuple[Trial, RunConfig]]
_SLURM_JOBS = 16
_log = logging.getLogger("shoal")


class Runner:
    """Keeps the last group's programs, as a search comes back to them."""

    def __init__(
        self, folder: SweepFolder, plan: Plan, groups: Groups, watch: Watch, stop: Stop
    ) -> None:
        self._folder, self._plan, self._groups = folder, plan, groups
        self._watch, self._stop = watch, stop
        self._populations: dict[str, Population] = {}

    def run(self, trials: Sequence[Trial]) -> None:
        """Vmapped groups here and the rest in a pool, or everything on the cluster."""
        together, alone = self._split_by_vmap(trials)
        if self._plan.cluster.name != "local":
            return self._on_cluster(together, alone)
        here, pooled = [], []
        for trial, config in alone:
            (here if known_only_here(config) else pooled).append((trial, config))
        if here:
            _log.warning(
                "the %s is defined only in this process, so trials run here, one at a time. "
                "Named as my_file:Name, it would run on every core",
                known_only_here(here[0][1]),
            )
        self._here(together, here)
        self._in_pool(pooled)

    def run_here(self, trials: Sequence[Trial]) -> None:
        self._here(*self._split_by_vmap(trials))

    def _split_by_vmap(self, trials: Sequence[Trial]) -> tuple[list[Work], Work]:
        """The groups that can be vmapped, and the other trials."""
        together, alone = {}, []
        for trial in trials:
            try:
                config = amend(trial.folder.read_config(), self._plan.passed)
                can_vmap = self._groups.experiment(config).can_vmap
            except InputError as error:
                self._fail(trial, error)
            else:
                work = together.setdefault(group_of(config), []) if can_vmap else alone
                work.append((trial, config))
        return list(together.values()), alone

    def _here(self, together: list[Work], alone: Work) -> None:
        for work in together:
            if self._stop():
                return
            self._vmapped(work)
        for trial, _ in alone:
            if self._stop():
                return
            request = Request(self._plan.passed, resume=trial.folder.path)
            try:
                run_request(request, True, self._watch.rows(trial), self._stop)
            except Exception as error:
                self._fail(trial, error)

    def _vmapped(self, work: Work) -> None:
        config, width = work[0][1], self._plan.options["width"]
        on_cpu = jax.default_backend() == "cpu"
        usual = min(jax.local_device_count(), available_cores() if on_cpu else width)
        mesh = make_mesh(min(self._plan.settings.get("devices", usual), len(work), width))
        try:
            if (key := group_of(config)) not in self._populations:
                experiment = self._groups.experiment(config)
                self._populations = {key: Population(experiment, mesh, self._watch, self._stop)}
            self._populations[key].train(work, width)
        except Exception as error:  # Such as a fault in a user's agent, or a GPU out of memory.
            for trial, _ in work:
                if not trial.finished:
                    self._fail(trial, error)

    def _in_pool(self, work: Work) -> None:
        if not work:
            return
        cores, gpus = physical_cores(), visible_gpus()
        needed = max(_cores_needed(config, len(cores)) for _, config in work)
        slots = min(self._plan.options["parallel"] or max(len(cores) // needed, 1), len(work))
        devices = max(config.devices * config.processes for _, config in work)

        def share(items: Sequence, slot: int, each: int) -> list:
            return [items[i % len(items)] for i in range(slot * each, (slot + 1) * each) if items]

        def launch(job: JobRequest, slot: int) -> PinnedJob:
            own_cores = share(cores, slot, max(len(cores) // slots, 1))
            return PinnedJob(job, own_cores, share(gpus, slot, min(devices, len(gpus))))

        tasks = [[trial] for trial, _ in work]
        run_elsewhere(self._folder, tasks, slots, launch, self._watch, self._stop)

    def _on_cluster(self, together: list[Work], alone: Work) -> None:
        cluster, slots = self._plan.cluster, self._plan.options["parallel"]
        with contextlib.ExitStack() as opened:
            launch = launcher(cluster, self._stop)
            if cluster.name == "ray":
                from ...launch.cluster import ray_job

                opened.enter_context(ray_job.connected())
                slots = min(slots or math.inf, ray_job.room(cluster))
            slots = int(slots or _SLURM_JOBS)
            # The groups are cut into about as many parts as there are jobs.
            size = math.ceil(sum(map(len, together)) / slots)
            parts = [work[i : i + size] for work in together for i in range(0, len(work), size)]
            tasks = [[trial for trial, _ in part] for part in (*parts, *([one] for one in alone))]
            run_elsewhere(
                self._folder,
                tasks,
                slots,
                lambda job, _: launch(job),
                self._watch,
                self._stop,
            )

    def _fail(self, trial: Trial, error: Exception) -> None:
        if failed_write := as_failed_write(error):  # It would fail every other trial too.
            raise failed_write
        explained = isinstance(error, InputError | RunError)
        trial.fail(
            str(error)
            if explained
            else "".join([*traceback.format_exception(error), describe(error)])
        )
        self._watch.ended(trial)


def _cores_needed(config: RunConfig, cores: int) -> int:
    if config.schedule == "hogwild":
        return config.workers or cores
    return config.processes * (config.actors.count or config.devices)
