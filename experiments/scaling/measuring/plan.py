"""Which trials to run, the most needed first."""

import dataclasses
import itertools
import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ....configs import RunConfig, following_width, to_settings
from ....envs import DeviceEnv
from ....launch.hogwild import count_workers
from ...experiment import Experiment
from .machine import Machine

Kind = Literal[
    "base",
    "shard",
    "copies",
    "cores",
    "devices",
    "processes",
    "actors",
    "workers",
    "variant",
    "feeding",
    "noise",
    "given",
]
PLACEMENT = ("devices", "processes", "workers", "actors.count")
_MOST_SHARING = 16  # Workers or actors on too few cores.
_MORE_ENVS, _LONGER = 4, {False: 4, True: 10}  # The second by whether workers are asynchronous.
_WIDER = {True: (4, 16), False: (4, 16, 64)}  # On an accelerator, by whether Python steps them.


@dataclass(frozen=True)
class Trial:
    kind: Kind
    count: int
    """Of workers, actors, devices, processes or copies."""
    cores: int
    changes: tuple[tuple[str, Any], ...] = ()
    """To `base_settings`."""
    batch: float = 1.0
    """Its batch over the config's."""

    @property
    def flags(self) -> str:
        return shlex.join(f"--{key}={value}" for key, value in self.changes)

    @property
    def name(self) -> dict[str, Any]:
        """What tells it from others in a report."""
        return {key: getattr(self, key) for key in ("kind", "count", "cores", "flags", "batch")}


def base_settings(config: RunConfig) -> dict[str, Any]:
    """The config on one core, with a fixed batch, going on until it is ended."""
    switch = config.algorithm.setting_for("noise_switch")
    apart = (*PLACEMENT, "cluster.", "adapt.", "profile", "env.threads", f"agent.{switch}")
    apart += ("stop.", "keep_every")
    settings = {key: v for key, v in to_settings(config).items() if not key.startswith(apart)}
    settings |= {
        "steps": 10**15,
        "eval.every": 0,
        "checkpoint_seconds": 1e9,
        "time_phases": "always",
        "replay.save": False,
    }
    return settings | ({"workers": 1} if config.schedule == "hogwild" else {})


BASE = Trial("base", 1, 1)


def count_given(config: RunConfig, machine: Machine) -> int:
    """The workers or shards that the config itself asks for."""
    if config.schedule == "hogwild":
        return count_workers(config.workers, len(machine.cores))
    return config.least_devices * config.processes


def plan(experiment: Experiment, machine: Machine, waits: bool) -> tuple[list[Trial], list[Trial]]:
    """The trials besides `BASE` that a forecast needs, and those that only advice does.

    If the environment `waits`, more workers than cores can pay, and are tried.
    """
    config = experiment.config
    if config.schedule == "hogwild":
        needed, extra = _asynchronous(config, machine, waits)
    else:
        needed, extra = _synchronous(experiment, machine, waits)
        if machine.accelerators:
            feeding = _feeding_an_accelerator(experiment, len(machine.cores))
            # With one accelerator there is no forecast, and so no use for the model's trials.
            needed = [*needed, *feeding] if machine.accelerators > 1 else feeding
            extra = [trial for trial in extra if same_as(trial, needed) is None]
    if (own := as_given(config, machine)) and same_as(own, [BASE, *needed]) is None:
        own = same_as(own, extra) or own  # Advice that had not timed it would mislead.
        needed, extra = [own, *needed], [trial for trial in extra if trial != own]
    if switch := config.algorithm.setting_for("noise_switch"):
        changes = (f"agent.{switch}", True), ("env.num_envs", max(config.env.num_envs, 2))
        extra.insert(0, Trial("noise", 1, 1, changes))
    return needed, extra


def models_the_default(experiment: Experiment, machine: Machine) -> bool:
    """Whether, with no flag, compiled rollouts on every core take turns with the update."""
    in_turns = experiment.config.schedule == "sync"
    return experiment.traceable and in_turns and not machine.accelerators


def as_given(config: RunConfig, machine: Machine) -> Trial | None:
    """The config's own placement, unless it is meant for other machines."""
    if config.cluster.name != "local" or config.processes > max(len(machine.cores), _MOST_SHARING):
        return None
    settings, count = to_settings(config), count_given(config, machine)
    if config.schedule == "hogwild":
        settings["workers"] = count
    # Shoal chooses the devices and the actors where they are 0, so 1 is a choice too.
    least = {"processes": 2, "workers": 2}
    changes = tuple((k, settings[k]) for k in PLACEMENT if settings[k] >= least.get(k, 1))
    cores = min(count, len(machine.cores)) if config.schedule == "hogwild" else len(machine.cores)
    return Trial("given", count, cores, changes)


def same_as(trial: Trial, others: list[Trial]) -> Trial | None:
    alike = (o for o in others if (o.cores, o.changes) == (trial.cores, trial.changes))
    return next(alike, None)


def _ladder(top: int) -> list[int]:
    """2, 4, 8 and so on, and `top`."""
    return sorted({2**power for power in range(1, top.bit_length())} | {top} - {1})


def _batch(config: RunConfig, num_envs: int) -> Iterator[tuple[str, Any]]:
    yield "env.num_envs", num_envs
    if name := config.algorithm.setting_for("replayed_batch"):
        yield f"agent.{name}", max(getattr(config.agent, name) * num_envs // config.env.num_envs, 1)


def _wider(config: RunConfig, factor: int) -> tuple[tuple[tuple[str, Any], ...], float]:
    """So many times the environments with what follows from that, and the factor on the batch."""
    changes = {"env.num_envs": factor * config.env.num_envs}
    changes |= following_width(config.agent_name, base_settings(config), changes)
    changes.pop("log_every", None)
    length = changes.get("agent.rollout_length") or config.agent.rollout_length
    return tuple(changes.items()), factor * length / config.agent.rollout_length


def _variants(config: RunConfig, top: Trial) -> list[Trial]:
    """More environments for each worker, and longer rollouts, at the widest placement."""
    factor = _LONGER[config.schedule == "hogwild"]
    longer = (("agent.rollout_length", factor * config.agent.rollout_length),), factor
    return [
        Trial("variant", top.count, top.cores, (*top.changes, *changes), batch)
        for changes, batch in (_wider(config, _MORE_ENVS), longer)
    ]


def _feeding_an_accelerator(experiment: Experiment, cores: int) -> list[Trial]:
    """Ways to keep one accelerator busier: where to act, and more environments, threads or actors.

    They come in turns, so that a short budget tries some of each.
    """
    config = experiment.config
    num_envs = config.env.num_envs
    wider = [
        Trial("feeding", 1, cores, *_wider(config, factor)) for factor in _WIDER[experiment.hosted]
    ]
    if isinstance(experiment.env, DeviceEnv):
        return wider
    counts = [n for n in _ladder(cores) if num_envs % n == 0]
    # Actors and envpool's threads follow the cores that a trial has.
    threads = [Trial("cores", n, n) for n in reversed(_ladder(cores))]
    actors = [Trial("feeding", n, cores, (("actors.count", n),)) for n in counts]
    places = [
        Trial(
            "feeding", n, cores, (("actors.device", elsewhere), *(("actors.count", n),) * (n > 1))
        )
        for n in (1, *counts[-1:])
        for elsewhere in ("cpu", "learner")
        if elsewhere != config.actors.device
    ]
    turns = itertools.zip_longest(threads, places, wider, actors)
    return [trial for turn in turns for trial in turn if trial]


def _asynchronous(
    config: RunConfig, machine: Machine, waits: bool
) -> tuple[list[Trial], list[Trial]]:
    cores = len(machine.cores)
    counts = _ladder(max(cores, _MOST_SHARING) if waits else cores)
    ladder = [Trial("workers", n, min(n, cores), (("workers", n),)) for n in counts]
    return ladder, _variants(config, [BASE, *ladder][-1])


def _synchronous(
    experiment: Experiment, machine: Machine, waits: bool
) -> tuple[list[Trial], list[Trial]]:
    config = experiment.config
    num_envs, cores = config.env.num_envs, len(machine.cores)

    def spread(kind: Kind, n: int, weak: bool = False) -> Trial:
        changes = (kind, n), *(_batch(config, n * num_envs) if weak else ())
        return Trial(kind, n, min(n, cores), changes, n if weak else 1)

    # A shard's work, alone on one core, shows which costs shrink with its batch.
    shards = [
        Trial("shard", 1, 1, tuple(_batch(config, each)), each / num_envs)
        for each in sorted({1, num_envs // 2} - {0, num_envs})
    ]
    counts = [n for n in _ladder(cores) if n <= (machine.accelerators or n)]
    replay = experiment.agent.replay
    even = [n for n in counts if math.gcd(num_envs, replay.batch_size if replay else 0) % n == 0]
    strong = [spread("devices", n) for n in even]
    weak = [spread("devices", n, True) for n in counts]
    if not strong and not machine.accelerators:  # All-reduces are counted only where some occur.
        strong, weak = [spread("devices", 2, True)], weak[1:]
    actors = [
        Trial("actors", n, 1, (("actors.count", n),))
        for n in _ladder(_MOST_SHARING)
        if waits and num_envs % n == 0
    ]
    threads = [Trial("cores", n, n) for n in _ladder(cores)]
    processes = [spread("processes", n) for n in even]
    top = [BASE, *(trial for trial in [*strong, *actors] if trial.batch == 1)][-1]
    # Shards that do not communicate show how much busy cores slow each other.
    copies = [
        dataclasses.replace(shards[-1], kind="copies", count=n, cores=n)
        for n in even[-1:]
        if not machine.accelerators
    ]
    # One trial of processes checks the forecast, so it is repeated like those that are fitted.
    needed = [*shards[:1], *strong, *shards[1:], *copies, *processes[:1], *actors]
    if models_the_default(experiment, machine):  # Its trials take the place of more processes.
        return [*needed, *threads[:-1]], [*threads[-1:], *weak, *_variants(config, top)]
    return needed, [*processes[1:], *threads, *weak, *_variants(config, top)]
