"""Population-based training (Jaderberg et al. 2017, arXiv:1711.09846).

In each round, the worst members become copies of the best, and mutate the settings that they copy.
"""

import copy
import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from ...configs import Field, RunConfig, schema
from ...envs import InputError
from ..experiment import Experiment
from ..runs.checkpoints import Checkpoint
from ..runs.files import reading_json, write_json
from ..runs.record import LINEAGE, Lineage, Record, Stage
from .axes import Range
from .closures import Closures
from .folder import SweepFolder, Trial
from .plan import Plan

_DEFAULT_ROUNDS = 20


class Rounds:
    """The `Selection` of one sweep's population. Its choices follow from the seed and the round.

    Members are saved one by one, so a kill can leave some checkpoints from after a round and others
    from before it. pbt.json has the last round after which all were saved, and a resume goes back
    to that.
    """

    def __init__(self, folder: SweepFolder, plan: Plan, config: RunConfig) -> None:
        self._folder, self._plan, self._config = folder, plan, config
        self._every = steps_between_rounds(plan, config)
        self._fields, self._members = schema(config.agent_name), list[Trial]()
        self._rounds_done = self._rounds_saved = _read_saved_round(folder)

    def can_resume_from(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.record.lineage["rounds"] <= self._rounds_saved

    def admit(self, trial: Trial, record: Record) -> None:
        """Add a member, in the order of the loop's runs."""
        self._members.append(trial)
        first = Stage(step=0, trial=trial.name, settings=trial.point)
        record.hooks.setdefault(LINEAGE, Lineage(rounds=0, stages=[first]))
        record.changes = trial.point | record.changes

    def next_round_at(self) -> float:
        """The last round leaves a whole interval in which to judge its mutations."""
        at = (self._rounds_done + 1) * self._every
        return at if at + self._every <= self._config.steps else math.inf

    def select(self, records: Mapping[int, Record]) -> dict[int, int]:
        self._rounds_done += 1
        rng = np.random.default_rng([self._plan.seeds[0], self._rounds_done])
        scores = {run: record.episode_return for run, record in records.items()}
        parents = choose_parents(scores, self._plan.options["pbt_share"], rng)
        for run, record in records.items():
            parent = records[parents.get(run, run)]
            stages = parent.lineage["stages"]
            if run in parents:
                settings = self._mutated(stages[-1]["settings"], rng)
                name = self._members[run].name
                stages = [*stages, Stage(step=record.steps, trial=name, settings=settings)]
                record.hooks = copy.deepcopy(parent.hooks)
                record.changes = parent.changes | settings
                record.episode_return, record.measures = parent.episode_return, parent.measures
                record.squared_return = parent.squared_return
                record.last_evaluation = parent.last_evaluation
                record.best_return, record.best_step = parent.best_return, parent.best_step
            record.hooks[LINEAGE] = Lineage(rounds=self._rounds_done, stages=stages)
        return parents

    def saved(self) -> None:
        if self._rounds_saved < self._rounds_done:
            write_json(self._folder.rounds, {"rounds": self._rounds_done})
            self._rounds_saved = self._rounds_done

    def _mutated(self, settings: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
        options, mutated = self._plan.options, {}
        for key, first_range in self._plan.axes.items():
            assert isinstance(first_range, Range)
            if rng.random() < options["pbt_resample"]:
                mutated[key] = first_range.at(rng.random())
            else:
                factor = options["pbt_factor"] ** rng.choice([-1, 1]).item()
                mutated[key] = perturbed(settings[key], factor, self._fields[key])
        return mutated


def choose_parents(
    scores: Mapping[int, float | None], share: float, rng: np.random.Generator
) -> dict[int, int]:
    """For each of the worst `share` of the runs, one of the best `share` that has scored higher.

    A run that has yet to finish an episode takes no part.
    """
    scored = {run: score for run, score in scores.items() if score is not None}
    ranked = sorted(scored, key=scored.__getitem__)
    count = min(math.ceil(share * len(ranked)), len(ranked) // 2)
    pairs = ((run, ranked[-1 - rng.integers(count)]) for run in ranked[:count])
    return {run: parent for run, parent in pairs if scored[parent] > scored[run]}


def perturbed(value: float, factor: float, field: Field) -> float:
    """The value times `factor`, or as it is if the setting does not allow that.

    For a fraction such as a discount of 0.99, what matters is its distance from 1. So above one
    half, that distance is scaled.
    """
    is_fraction = 1 in (field.setting.at_most, field.setting.below)
    if is_fraction and value > 0.5:
        new = round(1 - float(f"{(1 - value) / factor:.4g}"), 12)
    else:
        new = float(f"{value * factor:.4g}")
    try:
        return field.parse("a mutation", new)
    except InputError:
        return value


def steps_between_rounds(plan: Plan, config: RunConfig) -> int:
    return plan.options["pbt_every"] or max(config.steps // _DEFAULT_ROUNDS, _batch(config))


def require_one_population(plan: Plan, experiment: Experiment) -> None:
    """Refuse a sweep whose members could not be one vmapped program, or would hold no round."""
    config = experiment.config
    for key in plan.axes:
        if not key.startswith("agent.") or schema(config.agent_name)[key].type is not float:
            raise InputError(
                f"--search=pbt mutates only the agent's float settings, and {key} is not one. "
                "Set it to one value."
            )
    closures = Closures(experiment)
    for key, axis in plan.axes.items():
        assert isinstance(axis, Range)
        name = key.removeprefix("agent.")
        ends = (dataclasses.replace(config.agent, **{name: end}) for end in (axis.low, axis.high))
        if any(closures.needs_own_agent(dataclasses.replace(config, agent=end)) for end in ends):
            raise InputError(
                f"{config.agent_name} reads {key} from the argument of its `make`, where PBT "
                f"cannot change it. Read state.hyperparameters.{name} instead."
            )
    if not experiment.can_vmap:
        raise InputError(
            "--search=pbt needs trials that can be vmapped: an environment that runs on the "
            "device, or one of envpool's under --schedule=sync and without a replay buffer, and no "
            "Hogwild, --processes, --adapt, --profile or --replay.device=cpu. Change that, or use "
            "--search=optuna."
        )
    if not _batch(config) <= steps_between_rounds(plan, config) <= config.steps // 2:
        raise InputError(
            f"--pbt_every must be from one batch ({_batch(config):,} steps) to half of --steps "
            f"({config.steps // 2:,}). Change either."
        )


def _batch(config: RunConfig) -> int:
    return config.env.num_envs * config.agent.rollout_length


def _read_saved_round(folder: SweepFolder) -> int:
    if not folder.rounds.exists():
        return 0
    with reading_json(folder.rounds) as saved:
        return int(saved["rounds"])
