"""`sweep`: plan the trials, run those that are left, and rank them."""

import contextlib
import dataclasses
import logging
import statistics
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ...configs import RunConfig, amend, info_key, parse_value, to_settings
from ...envs import DeviceEnv, InputError, Setting
from ...launch import Stop, configure_cpu, make_mesh
from ...launch.machine import usable_threads
from ..distributed.delegation import cluster_share, launcher
from ..distributed.demand import sweep_demand
from ..ranking.tasks import task_names
from ..runs.checkpoints import newest_step
from ..runs.folder import RunFolder
from ..runs.metrics import Callback, last_row
from ..runs.replay_files import require_space
from ..runs.writer import explaining_failed_writes
from ..training.announcement import what_trains
from ..training.interruption import StopRequest
from ..training.progress import ProgressDisplay
from . import axes, search
from .axes import Point, Range
from .folder import SweepFolder, Trial
from .groups import Groups
from .options import all_get_extras
from .pbt import require_one_population
from .plan import Plan
from .results import SweepResult, rank, write_results
from .running import Dispatcher
from .watching import Watch

_ROUND = 4  # Configs that a search tries at once, unless `parallel` says.
_log = logging.getLogger("shoal")


def sweep(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    preset: str | None = None,
    resume: str | Path | None = None,
    quiet: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> SweepResult:
    """Train many variants of a run and rank them, as `shoal sweep` does.

    It takes `train`'s settings, and its own flags by their names:
    `sweep(env="CartPole-v1", seeds=4, vary={"agent.max_kl": "loguniform:1e-3:1e-1"})`.
    `callback` gets each logged row, with its trial's name, seed and varied settings.

    A trial that fails is marked in the result. Ctrl-C, SIGTERM and SIGHUP save every trial, and
    then have their usual effect.

    Raises:
        InputError: A setting or file is wrong.
    """
    with StopRequest(pass_on=True, callback=callback) as stop:
        if resume is None:
            plan, points, earlier = Plan.read(settings, config, preset), [], {}
        elif any(given is not None for given in (out, config, preset)):
            raise InputError(
                "--resume uses the saved settings. Leave out --out, --config and --preset."
            )
        else:
            saved, points = SweepFolder(resume).read()
            plan = saved.amended(settings)
            earlier = _stored_configs(plan, SweepFolder(resume).trials(plan, points))
        groups, configs = _prepare(plan, points, earlier)
        if (named := out if resume is None else resume) is None:
            named = RunFolder.default(configs[0], "sweep-").path
        folder, trials = SweepFolder(named), plan.configs * len(plan.seeds)
        if resume is None:
            demand = sweep_demand(configs, plan.settings.get("devices", 1))
            launcher(plan.cluster, cluster_share(plan.cluster, demand, 1), stop)
            require_space(folder.path, groups.saved_replay_bytes(configs, trials))
        with (
            folder.locked(),
            _explaining_failed_writes(folder),
            ProgressDisplay(1, quiet) as display,
        ):
            if resume is None:
                folder.require_unused()
            display.note(f"The first config is {what_trains(groups.experiment(configs[0]))}")
            tasks = task_names([(to_settings(each), plan.options["task"]) for each in configs])
            watch = Watch(display, stop.callback, shows_return=len(set(tasks)) == 1)
            return _conduct(folder, plan, points, configs, groups, watch, stop)


def run_only(resume: str | Path, only: str, stop: Stop) -> None:
    """What a pool's or a cluster's process does: run these trials of a sweep, here."""
    folder = SweepFolder(resume)
    plan, points = folder.read()
    trials = folder.trials(plan, points)
    among = Setting("", 0, at_most=len(trials) - 1)
    numbers = sorted({parse_value("only", number, int, among) for number in only.split(",")})
    left = [trials[n] for n in numbers if not trials[n].finished]
    if plan.is_pbt and any(not t.finished for t in trials if t.number not in numbers):
        raise InputError("PBT's members train together. Leave out --only.")
    configure_cpu(plan.settings.get("devices", min(usable_threads(), len(left))))
    watch = Watch(ProgressDisplay(1, quiet=True), lambda _: None)
    with folder.followed(), _explaining_failed_writes(folder):
        Dispatcher(folder, plan, Groups(), watch, stop).run_here(left)


def _explaining_failed_writes(folder: SweepFolder) -> AbstractContextManager[None]:
    def what_is_saved() -> str | None:
        if not folder.manifest.exists():
            return None
        steps = [newest_step(path) or 0 for path in folder.path.glob("trial-*/checkpoints")] or [0]
        return f"The last saved steps of its trials are {min(steps):,} to {max(steps):,}."

    return explaining_failed_writes(folder, "sweep", what_is_saved)


def _prepare(
    plan: Plan, points: list[Point], earlier: dict[Any, RunConfig]
) -> tuple[Groups, list[RunConfig]]:
    """Refuse what can be refused before anything is written. A new grid's `points` are added."""
    # Importing an environment may start JAX, after which the CPU cannot be split.
    configure_cpu(
        plan.settings.get("devices", min(usable_threads(), plan.configs * len(plan.seeds)))
    )
    if plan.options["search"] == "optuna":
        search.require_optuna()
    elif not points:
        drawn = axes.points(plan.axes, plan.samples, plan.seeds[0])
        points += drawn if plan.is_pbt else axes.unseen(drawn)  # PBT's members differ in seed too.
    local = plan.cluster.name == "local"
    if local:
        make_mesh(plan.settings.get("devices", 1))
    groups = Groups(runs_here=local)
    checked = _extremes(plan) if plan.options["search"] == "optuna" else points
    configs = [plan.config(point, groups, earlier.get(plan.task(point))) for point in checked]
    _require_measured(plan.options["rank_by"], groups, configs)
    if plan.is_pbt:
        require_one_population(plan, groups.experiment(configs[0]))
    return groups, configs


def _require_measured(measure: str, groups: Groups, configs: list[RunConfig]) -> None:
    if measure.startswith(("eval_", "best_eval_")) and not all(c.eval.every for c in configs):
        raise InputError(f"--rank_by={measure} needs evaluations. Set --eval.every above 0.")
    for config in configs if (key := info_key(measure)) else ():
        if key and isinstance(env := groups.experiment(config).env, DeviceEnv):
            env.require_info_key("rank_by", key)


def _warn_if_unranked(measure: str, result: SweepResult) -> None:
    is_ranked = any(row["score"] is not None for row in result.ranking)
    if result.having("finished") and not is_ranked and info_key(measure):
        logged = ", ".join(filter(info_key, result.trials[0])) or "no number"
        note = "Rank them again with --resume and another --rank_by"
        _log.warning("no trial has logged %s, and their info has %s. %s", measure, logged, note)


def _extremes(plan: Plan) -> Iterator[Point]:
    """Points that have, between them, every listed value and both ends of every range."""
    values = {k: [a.low, a.high] if isinstance(a, Range) else a for k, a in plan.axes.items()}
    for index in range(max(map(len, values.values()))):
        yield {key: options[min(index, len(options) - 1)] for key, options in values.items()}


def _conduct(
    folder: SweepFolder,
    plan: Plan,
    points: list[Point],
    configs: list[RunConfig],
    groups: Groups,
    watch: Watch,
    stop: Stop,
) -> SweepResult:
    """Run what is left of the `points` and, in a search, further rounds of them."""
    dispatcher, seen = Dispatcher(folder, plan, groups, watch, stop), 0
    is_search = plan.options["search"] == "optuna"
    wanted = plan.configs if is_search else len(points)
    total = round(statistics.fmean(config.steps for config in configs) * wanted * len(plan.seeds))
    earlier = _stored_configs(plan, folder.trials(plan, points))
    while True:
        folder.write(plan, points)
        trials = folder.trials(plan, points)
        new, seen = trials[seen:], len(trials)
        steps = {t.number: (last_row(t.folder.metrics) or {}).get("step", 0) for t in new}
        watch.expect(steps, total)
        dispatcher.run(*_made_ready(plan, groups, new, watch, earlier, stop))
        result = rank(folder, plan, trials)
        if trials:
            write_results(folder, result, trials)
        count = (plan.options["parallel"] or _ROUND) if is_search and not stop() else 0
        if not (more := search.suggest(plan, result.ranking, count) if count else []):
            _write_extras(plan, groups, trials, result, stop)
            _warn_if_unranked(plan.options["rank_by"], result)
            return result
        points += more


def _stored_configs(plan: Plan, trials: list[Trial]) -> dict[Any, RunConfig]:
    """For each of the plan's tasks, the config of one trial that has been begun, if any has."""
    configs = {}
    for trial in trials:
        if (task := plan.task(trial.point)) not in configs and trial.folder.config.exists():
            with contextlib.suppress(
                InputError
            ):  # A damaged one is reported as that trial's fault.
                configs[task] = trial.folder.read_config()
    return configs


def _made_ready(
    plan: Plan,
    groups: Groups,
    trials: list[Trial],
    watch: Watch,
    earlier: dict[Any, RunConfig],
    stop: Stop,
) -> tuple[list[Trial], dict[int, RunConfig]]:
    """The trials that have yet to finish, each with a run folder. Failed ones get another try.

    The configs of those whose folders are new are returned too, by their numbers.
    """
    ready, new, configs = [], {}, {}
    for trial in (trial for trial in trials if not (stop() or trial.finished)):
        try:
            with trial.folder.locked():
                trial.forget_failure()
                if not trial.folder.config.exists():
                    if trial.config not in configs:
                        like = earlier.get(plan.task(trial.point))
                        configs[trial.config] = plan.config(trial.point, groups, like)
                    new[trial.number] = dataclasses.replace(configs[trial.config], seed=trial.seed)
                    trial.folder.configure(new[trial.number])
            ready.append(trial)
        except InputError as error:
            trial.fail(str(error))
            watch.ended(trial)
    return ready, new


def _write_extras(
    plan: Plan, groups: Groups, trials: list[Trial], result: SweepResult, stop: Stop
) -> None:
    """Give each task's best trial, or all if so asked, any curve and events that they lack."""
    wanted = all_get_extras(plan.options, len(trials))
    best = {result.best, *result.best_by_task.values()}
    for trial in trials:
        folder = trial.folder
        lacking = not (folder.curve.exists() and folder.tensorboard.exists())
        if lacking and (wanted or folder.path in best) and trial.finished and not stop():
            try:
                with folder.locked():
                    config = amend(folder.read_config(), plan.passed)
                    groups.experiment(config).writer(folder).write_extras()
            except InputError as error:
                _log.warning("%s", error)
