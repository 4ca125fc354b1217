"""Choosing where each of a sweep's trials runs, and running it there."""

import contextlib
import logging
import math
import traceback
from collections.abc import Mapping, Sequence

import jax

from ...configs import RunConfig, amend
from ...envs import HostEnv, InputError, RunError, describe
from ...launch import Stop, make_mesh
from ...launch.cluster import JobRequest
from ...launch.machine import Resources, runs_whose_simulators_fit, trial_slots, usable_threads
from ..distributed.delegation import cluster_share, launcher
from ..distributed.demand import sweep_demand
from ..experiment import known_only_here
from ..runs.writer import as_failed_write
from ..training.command import run_request
from ..training.request import Request
from .folder import SweepFolder, Trial
from .groups import Groups
from .needs import largest_needs
from .options import all_get_extras
from .pbt import Rounds
from .plan import Plan
from .pool import PinnedJob, run_elsewhere
from .population import Population
from .watching import Watch

Work = list[tuple[Trial, RunConfig]]
_SLURM_JOBS = 16
_SIMULATED_RUNS_FOR_A_CORE = 2  # More would only hold more simulators in memory.
_log = logging.getLogger("shoal")


class Dispatcher:
    """Keeps the last group's programs, as a search comes back to them."""

    def __init__(
        self, folder: SweepFolder, plan: Plan, groups: Groups, watch: Watch, stop: Stop
    ) -> None:
        self._folder, self._plan, self._groups = folder, plan, groups
        self._watch, self._stop = watch, stop
        self._populations: dict[str, Population] = {}

    def run(self, trials: Sequence[Trial], new: Mapping[int, RunConfig]) -> None:
        """Vmapped groups here and the rest in a pool, or everything on the cluster.

        `new` has, by number, the configs that have just been written, and need not be read.
        """
        together, alone = self._split_by_vmap(trials, new)
        if self._plan.cluster.name != "local":
            return self._on_cluster(together, alone)
        here, pooled = [], []
        for trial, config in alone:
            (here if known_only_here(config) else pooled).append((trial, config))
        if here:
            _log.warning(
                "the %s is defined only in this process, so trials run here, one at a time. "
                "To run them in parallel, put it in a file and name it as my_file:Name",
                known_only_here(here[0][1]),
            )
        self._here(together, here)
        self._in_pool(pooled)

    def run_here(self, trials: Sequence[Trial]) -> None:
        self._here(*self._split_by_vmap(trials, {}))

    def _split_by_vmap(
        self, trials: Sequence[Trial], new: Mapping[int, RunConfig]
    ) -> tuple[list[Work], Work]:
        """The groups that can be vmapped, and the other trials."""
        together, alone = {}, []
        for trial in trials:
            if self._stop():
                return [], []
            try:
                config = new.get(trial.number) or amend(
                    trial.folder.read_config(), self._plan.passed
                )
                can_vmap = self._groups.experiment(config).can_vmap
            except InputError as error:
                self._fail(trial, error)
            else:
                work = together.setdefault(self._groups.group_of(config), []) if can_vmap else alone
                work.append((trial, config))
        groups = list(together.values())
        if self._plan.is_pbt and len(parts := [*groups, *([one] for one in alone)]) > 1:
            odd, _ = min(parts, key=len)[0]
            raise InputError(
                f"{odd.name} no longer has the settings of PBT's other members, and so cannot "
                f"train with them. Finish it first: shoal train --resume={odd.folder.quoted}"
            )
        return groups, alone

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
        plan, config, width = self._plan, work[0][1], self._plan.options["width"]
        on_cpu = jax.default_backend() == "cpu"
        if isinstance(env := self._groups.experiment(config).env, HostEnv):
            useful = width if plan.is_pbt else _SIMULATED_RUNS_FOR_A_CORE * usable_threads()
            envs_each = config.env.num_envs + config.eval.episodes
            width = runs_whose_simulators_fit(env, envs_each, min(width, useful))
        usual = min(jax.local_device_count(), usable_threads() if on_cpu else width)
        mesh = make_mesh(min(plan.settings.get("devices", usual), len(work), width))
        extras = all_get_extras(plan.options, plan.configs * len(plan.seeds))
        rounds = Rounds(self._folder, plan, config) if plan.is_pbt else None
        try:
            if (key := self._groups.group_of(config)) not in self._populations:
                population = Population(self._groups, mesh, self._watch, self._stop, extras)
                self._populations = {key: population}
            self._populations[key].train(work, width, rounds)
        except Exception as error:  # Such as a fault in a user's agent, or a GPU out of memory.
            for trial, _ in work:
                if not trial.finished:
                    self._fail(trial, error)

    def _in_pool(self, work: Work) -> None:
        if not work:
            return
        machine, configs = (
            Resources.here(),
            {self._groups.group_of(config): config for _, config in work},
        )
        needs = largest_needs(map(self._groups.experiment, configs.values()), len(machine.cores))
        slots = trial_slots(machine, needs, len(work), self._plan.options["parallel"])

        def launch(job: JobRequest, slot: int) -> PinnedJob:
            return PinnedJob(job, slots[slot])

        tasks = [[trial] for trial, _ in work]
        run_elsewhere(self._folder, tasks, len(slots), launch, self._watch, self._stop)

    def _on_cluster(self, together: list[Work], alone: Work) -> None:
        cluster, slots = self._plan.cluster, self._plan.options["parallel"]
        if not (configs := [config for work in (*together, alone) for _, config in work]):
            return
        demand = sweep_demand(configs, self._plan.settings.get("devices", 1))
        with contextlib.ExitStack() as opened:
            share = cluster_share(cluster, demand, 1, min(slots or len(configs), len(configs)))
            launch = launcher(cluster, share, self._stop)
            if cluster.name == "ray":
                from ...launch.cluster import ray_job

                opened.enter_context(ray_job.connected())
                slots = min(slots or math.inf, ray_job.room(share))
            slots = int(slots or _SLURM_JOBS)
            # The groups are cut into about as many parts as there are jobs. PBT's stays whole.
            size = math.ceil(sum(map(len, together)) / (1 if self._plan.is_pbt else slots))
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
