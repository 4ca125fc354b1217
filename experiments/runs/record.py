"""A run's counts, clocks and running means, and what is reported of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ...agents import RUNNING_RATIOS
from ...configs import ENV_KEYWORD
from ...launch.profiling import OUTSIDE_TRAINING, Profile
from ...launch.rollouts import RETURN, SQUARE
from ...launch.runner import Changes, UpdateReport

Row = dict[str, Any]
"""One line of metrics.jsonl."""
LINEAGE = "pbt"
"""The key in `Record.hooks` of a `Lineage`."""


class Stage(TypedDict):
    """A stretch of a policy's training, in one trial and with one set of settings."""

    step: int
    """Where it began."""
    trial: str
    settings: dict[str, float]
    """The varied ones, by their dotted keys."""


class Lineage(TypedDict):
    """Where a policy has been in population-based training."""

    rounds: int
    """How many rounds of selection the member has been through."""
    stages: list[Stage]
    """Those of its present policy, oldest first. The last one is its own."""


@dataclass
class Record:
    """It covers all of a run's launches, and is saved in each checkpoint."""

    steps: int = 0
    updates: int = 0
    episodes: int = 0
    counted: int = 0
    """Those of them whose whole cohort has ended."""
    counted_at: int = 0
    """The count of steps at which the latest cohort ended."""
    episode_return: float | None = None
    """The mean of the latest episodes that count."""
    squared_return: float | None = None
    """The mean of their returns' squares."""
    measures: dict[str, float | None] = field(default_factory=dict)
    """The same for their length and their `info`, by the logged names."""
    last_evaluation: dict[str, Any] = field(default_factory=dict)
    """Its means, by the logged names."""
    early_finish: dict[str, Any] | None = None
    """If it is to take no more steps: the `reason`, and the settings under which that holds."""
    ratio_sums: dict[str, list[float]] = field(default_factory=dict)
    """For each of the agent's running ratios, the decaying sums of its two parts."""
    best_return: float | None = None
    best_step: int | None = None
    awaiting_evaluation: Row | None = None
    """The last update's row, if an evaluation is due after it and has not been played."""
    hooks: dict[str, Any] = field(default_factory=dict)
    """Each hook's state, by its name."""
    changes: dict[str, Any] = field(default_factory=dict)
    """The settings that hooks have changed, as they now stand, by their dotted keys."""
    seconds: float = 0.0
    compile_seconds: float = 0.0
    training_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    profile: Profile = field(default_factory=dict)

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.training_seconds if self.training_seconds else None

    @property
    def lineage(self) -> Lineage:
        return self.hooks.get(LINEAGE) or Lineage(rounds=0, stages=[])

    def counts(self) -> Row:
        """The entries with which a row begins."""
        counts = {"step": self.steps, "update": self.updates, "seconds": self.seconds}
        return counts | {"episodes": self.episodes, RETURN: self.episode_return, **self.measures}

    def as_changes(self) -> Changes:
        """`changes`, as a runner takes them."""
        agent, env = (
            {k.removeprefix(prefix): v for k, v in self.changes.items() if k.startswith(prefix)}
            for prefix in ("agent.", ENV_KEYWORD)
        )
        return Changes(agent, env, agent.pop("rollout_length", None))

    def ratio(self, name: str) -> float | None:
        numerator, denominator = self.ratio_sums.get(name, (0, 0))
        return numerator / denominator if denominator > 0 else None

    def ratios(self, diagnostics: Mapping[str, Any]) -> Row:
        """The running ratios that go with an update's diagnostics."""
        return {r.name: self.ratio(r.name) for r in RUNNING_RATIOS if r.numerator in diagnostics}

    def count(self, update: UpdateReport) -> None:
        self.steps += update.steps
        self.updates += update.updates
        self.episodes += update.episodes
        self.counted += update.counted
        self.counted_at = self.steps if update.counted else self.counted_at
        self.episode_return, self.measures = update.episode_return, dict(update.measures)
        self.squared_return = self.measures.pop(SQUARE, None)
        for name, *parts, decay in RUNNING_RATIOS:
            if parts[0] in update.diagnostics:
                sums = zip(self.ratio_sums.get(name, (0, 0)), parts, strict=True)
                self.ratio_sums[name] = [decay * old + update.diagnostics[key] for old, key in sums]

    def spend(self, seconds: float, profile: Profile) -> None:
        """Add wall time, and the phases that it went to."""
        self.seconds += seconds
        self.compile_seconds += profile.get("compile", 0)
        self.evaluation_seconds += profile.get("evaluation", 0)
        self.training_seconds += training_seconds(seconds, profile)
        for phase, spent in profile.items():
            self.profile[phase] = self.profile.get(phase, 0) + spent

    def summary(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "updates": self.updates,
            "episodes": self.episodes,
            "seconds": self.seconds,
            "compile_seconds": self.compile_seconds,
            "evaluation_seconds": self.evaluation_seconds,
            "phase_seconds": dict(sorted(self.profile.items(), key=lambda item: -item[1])),
            "steps_per_second": self.steps_per_second,
            "final_return": self.episode_return,
            "final_return_step": self.counted_at,
            "best_eval_return": self.best_return,
            "best_step": self.best_step,
            **self.measures,
            **self.last_evaluation,
            **{ratio.name: self.ratio(ratio.name) for ratio in RUNNING_RATIOS},
        }


def training_seconds(seconds: float, profile: Profile) -> float:
    """What is left of some wall time without the phases that do not come with every update."""
    return max(seconds - sum(profile.get(phase, 0) for phase in OUTSIDE_TRAINING), 0.0)
