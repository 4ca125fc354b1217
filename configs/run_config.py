"""Every setting of a run, as dataclasses and as dotted keys."""

import dataclasses
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import yaml

from ..agents import ALGORITHMS, NetworkConfig
from ..envs import EnvConfig, InputError, Setting
from ..launch.actor_config import ActorConfig
from ..launch.adaptive import AdaptConfig
from ..launch.cluster.config import ClusterConfig
from ..launch.hogwild.config import HogwildConfig
from .combinations import check_combination
from .values import parse_value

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
    profile: Annotated[bool, Setting("Also write a JAX trace, in the run's trace/.")] = False

    @property
    def needs_launcher(self) -> bool:
        return self.processes > 1 or self.cluster.name != "local"

    @property
    def acting(self) -> ActorConfig:
        """`actors` as the schedule uses it: only a pipeline has lag."""
        lag = self.actors.lag if self.schedule == "pipelined" else 0
        return dataclasses.replace(self.actors, lag=lag)

    @property
    def adaptive(self) -> bool:
        return self.adapt.rule != "none"


class Field(NamedTuple):
    type: Any
    default: Any
    setting: Setting


def _sections(agent: str) -> dict[str, type]:
    if agent not in ALGORITHMS:
        raise InputError.unknown("agent", agent, ALGORITHMS, "See `shoal list agents`.")
    hyperparameters = ALGORITHMS[agent].hyperparameters
    return {
        "env": EnvConfig,
        "agent": hyperparameters,
        "network": NetworkConfig,
        "actors": ActorConfig,
        "hogwild": HogwildConfig,
        "cluster": ClusterConfig,
        "adapt": AdaptConfig,
        "eval": EvalConfig,
    }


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
    fields = _fields(RunConfig)
    for section, cls in _sections(agent).items():
        if section == "agent":
            about = Setting("The algorithm; see `shoal list agents`.")
            fields["agent.name"] = Field(str, DEFAULT_AGENT, about)
        fields |= _fields(cls, f"{section}.")
    fields["schedule"] = fields["schedule"]._replace(default=ALGORITHMS[agent].schedules[0])
    return fields


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check dotted keys and give their values the right types."""
    name = parse_value("agent", settings.get("agent.name", DEFAULT_AGENT), str, Setting(""))
    fields = schema(name)
    for key in settings:
        if key not in fields:
            see = f"See `shoal train --agent={name} --help`."
            raise InputError.unknown(f"{name} setting", key, fields, see)
    return {
        key: parse_value(key, value, fields[key].type, fields[key].setting)
        for key, value in settings.items()
    }


def from_settings(settings: Mapping[str, Any]) -> RunConfig:
    """Build a config from dotted keys. Those left out take their defaults."""
    values = parse_settings(settings)
    if "env.name" not in values:
        raise InputError("no environment is named. Add one, such as --env=CartPole-v1.")
    agent = values.pop("agent.name", DEFAULT_AGENT)
    values.setdefault("schedule", ALGORITHMS[agent].schedules[0])
    nested = _nest(values)
    sections = {name: cls(**nested.pop(name, {})) for name, cls in _sections(agent).items()}
    config = RunConfig(agent, **sections, **nested)
    check_combination(config)
    return config


def to_settings(config: RunConfig) -> dict[str, Any]:
    """Every setting's value, by its dotted key."""
    return {
        key: config.agent_name if key == "agent.name" else operator.attrgetter(key)(config)
        for key in schema(config.agent_name)
    }


def to_yaml(config: RunConfig) -> str:
    return yaml.safe_dump(_nest(to_settings(config)), sort_keys=False, allow_unicode=True)


def _nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested
