"""Every setting of a run, as dataclasses and as dotted keys."""

import dataclasses
import functools
import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import flax.linen as nn

from ..agents import Algorithm, NetworkConfig
from ..envs import EnvConfig, Setting
from ..launch.cluster import ClusterConfig
from ..launch.rollouts import ActorConfig
from ..launch.schedules.hogwild import HogwildConfig
from . import keywords
from .imports import PASSED, find_algorithm
from .values import Field

DEFAULT_AGENT = "trpo"
_MOST_STEPS = 10**15


@dataclass(frozen=True)
class EvalConfig:
    """How policies are scored during a run, and by default afterwards."""

    every: Annotated[
        int, Setting("Steps between evaluations; 0 for none.", 0, at_most=_MOST_STEPS)
    ] = 100_000
    episodes: Annotated[int, Setting("Episodes in each.", 1, at_most=100_000)] = 10
    greedy: Annotated[bool, Setting("Take the likeliest action, not a sampled one.")] = True
    max_steps: Annotated[int, Setting("Cut off an episode that runs this long.", 1)] = 100_000


@dataclass(frozen=True)
class AdaptConfig:
    """Batches are in steps, over all environments. `reward` is kvfrans/parallel-trpo's rule."""

    rule: Annotated[
        Literal["none", "reward", "noise"],
        Setting("The rule that changes the batch in training, if any."),
    ] = "none"
    every: Annotated[int, Setting("Updates between changes of the batch.", 1)] = 10
    smallest: Annotated[int, Setting("The least steps in a batch.", 1)] = 1200
    largest: Annotated[int, Setting("The most steps in a batch.", 1)] = 20_000
    margin: Annotated[float, Setting("reward: the share by which a return must rise.", 0)] = 0.0
    step: Annotated[int, Setting("reward: steps that a change adds or takes.", 0)] = 300
    kl_step: Annotated[
        float, Setting("reward: what a change adds to the trust region, or takes.", 0)
    ] = 0.0005
    min_kl: Annotated[
        float,
        Setting("reward: the smallest trust region. The agent's own is the largest.", above=0),
    ] = 1e-3
    share: Annotated[float, Setting("noise: the batch over the noise scale.", above=0)] = 0.25


@dataclass(frozen=True)
class RunConfig:
    """A run, with nothing left to decide."""

    agent_name: str
    agent: Any
    """The agent's hyperparameters."""
    env: EnvConfig
    network: NetworkConfig
    actors: ActorConfig
    hogwild: HogwildConfig
    eval: EvalConfig
    steps: Annotated[
        int, Setting("Agent steps to train for, such as 200k or 1M.", 1, at_most=_MOST_STEPS)
    ] = 1_000_000
    seed: Annotated[int, Setting("Decides all randomness.", 0, at_most=2**63 - 1)] = 0
    devices: Annotated[
        int, Setting("Devices for each process; a CPU is split.", 1, at_most=1024)
    ] = 1
    schedule: Annotated[
        Literal["sync", "pipelined", "hogwild"],
        Setting("Act and learn in turn, at once, or in workers that share parameters."),
    ] = "sync"
    workers: Annotated[
        int, Setting("hogwild: processes; 0 for one a physical core, up to 16.", 0, at_most=1024)
    ] = 0
    log_every: Annotated[int, Setting("Updates between rows of metrics.", 1)] = 1
    checkpoint_seconds: Annotated[float, Setting("Time between checkpoints.", 0)] = 60.0
    processes: Annotated[
        int, Setting("Processes to spread the work over, on any machines.", 1, at_most=4096)
    ] = 1
    cluster: ClusterConfig = dataclasses.field(default_factory=ClusterConfig)
    adapt: AdaptConfig = dataclasses.field(default_factory=AdaptConfig)
    profile: Annotated[
        bool, Setting("Time the update's phases, and write a JAX trace to the run's trace/.")
    ] = False
    time_phases: Annotated[
        Literal["auto", "always", "never"],
        Setting("When to time the update's phases; auto does if that costs under 1% of the run."),
    ] = "auto"

    @property
    def needs_launcher(self) -> bool:
        return self.processes > 1 or self.cluster.name != "local"

    @property
    def acting(self) -> ActorConfig:
        """`actors` as the schedule uses it: only a pipeline has lag."""
        lag = self.actors.lag if self.schedule == "pipelined" else 0
        return dataclasses.replace(self.actors, lag=lag)

    @property
    def algorithm(self) -> Algorithm:
        return find_algorithm(self.agent_name)

    @property
    def adaptive(self) -> bool:
        return self.adapt.rule != "none"


def sections_of(agent: str) -> dict[str, type]:
    return {
        "env": EnvConfig,
        "agent": find_algorithm(agent).hyperparameters,
        "network": NetworkConfig,
        "actors": ActorConfig,
        "hogwild": HogwildConfig,
        "cluster": ClusterConfig,
        "adapt": AdaptConfig,
        "eval": EvalConfig,
    }


@functools.cache
def _fields(cls: type, prefix: str = "") -> dict[str, Field]:
    hints, fields = get_type_hints(cls, include_extras=True), {}
    for field in dataclasses.fields(cls):
        if get_origin(hints[field.name]) is Annotated:
            value_type, setting = get_args(hints[field.name])
            default = None if field.default is dataclasses.MISSING else field.default
            fields[prefix + field.name] = Field(value_type, default, setting)
    return fields


def schema(agent: str = DEFAULT_AGENT) -> dict[str, Field]:
    """Every setting that a run of `agent` has, by its dotted key."""
    fields = dict(_fields(RunConfig))
    for section, cls in sections_of(agent).items():
        if section == "agent":
            about = Setting("The algorithm; see `shoal list agents`. Or my_file:NAME.")
            fields["agent.name"] = Field(str, DEFAULT_AGENT, about)
        fields |= _fields(cls, f"{section}.")
    fields["schedule"] = fields["schedule"]._replace(default=find_algorithm(agent).schedules[0])
    return fields


def to_settings(config: RunConfig) -> dict[str, Any]:
    """Every setting's value, by its dotted key."""
    settings = {}
    for key in schema(config.agent_name):
        value: Any = config.agent_name if key == "agent.name" else operator.attrgetter(key)(config)
        if key in keywords.SECTIONS:
            settings |= {f"{key}.{name}": item for name, item in sorted(dict(value).items())}
        else:
            settings[key] = PASSED if isinstance(value, nn.Module) else value
    return settings
