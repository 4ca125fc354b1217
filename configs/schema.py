"""Every setting of a run, as dataclasses and as dotted keys."""

import dataclasses
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import flax.linen as nn
import yaml

from ..agents import NetworkConfig
from ..envs import EnvConfig, InputError, Setting
from ..launch.adaptive import AdaptConfig
from ..launch.cluster.config import ClusterConfig
from ..launch.rollouts.actor_config import ActorConfig
from ..launch.schedules.hogwild.config import HogwildConfig
from . import keywords
from .checks import check_combination
from .files import MAX_BYTES
from .imports import PASSED, find_algorithm, module_settings
from .values import Field, parse_value

DEFAULT_AGENT = "trpo"
_MOST_STEPS = 10**15
_ROOM_TO_RESUME = 1024  # Bytes, for settings that change.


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


def _sections(agent: str) -> dict[str, type]:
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
    for section, cls in _sections(agent).items():
        if section == "agent":
            about = Setting("The algorithm; see `shoal list agents`. Or my_file:NAME.")
            fields["agent.name"] = Field(str, DEFAULT_AGENT, about)
        fields |= _fields(cls, f"{section}.")
    fields["schedule"] = fields["schedule"]._replace(default=find_algorithm(agent).schedules[0])
    return fields


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check dotted keys and give their values the right types."""
    name = parse_value("agent", settings.get("agent.name", DEFAULT_AGENT), str, Setting(""))
    fields = schema(name)
    for key in settings:
        if key not in fields and not keywords.is_keyword(key):
            see = f"See `shoal train --agent={name} --help`."
            raise InputError.unknown(f"{name} setting", key, fields, see)
    if not isinstance(module := settings.get("network.module", ""), str):
        if not isinstance(module, nn.Module):
            raise InputError(
                f"network must be an import path or a Flax module, not {module!r:.60}. "
                "Pass MyNet(), and not the class."
            )
        settings = {**settings, **module_settings(module)}
    return {
        key: fields[key].parse(key, value) if key in fields else keywords.parse_keyword(key, value)
        for key, value in settings.items()
    }


def from_settings(settings: Mapping[str, Any]) -> RunConfig:
    """Build a config from dotted keys. Those left out take their defaults."""
    values = parse_settings(settings)
    if "env.name" not in values:
        raise InputError("no environment is named. Add one, such as --env=CartPole-v1.")
    agent = values.pop("agent.name", DEFAULT_AGENT)
    values.setdefault("schedule", find_algorithm(agent).schedules[0])
    nested = _nest(values)
    sections = {name: cls(**nested.pop(name, {})) for name, cls in _sections(agent).items()}
    config = RunConfig(agent, **sections, **nested)
    check_combination(config)
    has_keywords = config.env.kwargs or config.network.kwargs
    if has_keywords and len(to_yaml(config).encode()) > MAX_BYTES - _ROOM_TO_RESUME:
        raise InputError(
            f"the kwargs do not fit a config of {MAX_BYTES // 1024} KiB. "
            "Put the large ones in a file, and pass that file's name."
        )
    return config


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


class _Dumper(yaml.SafeDumper):
    """Quotes the text that Shoal, unlike PyYAML, would read as something else: 1e-3, or None."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        plain = keywords.stays_text(data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if plain else "'")

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(config: RunConfig) -> str:
    return yaml.dump(_nest(to_settings(config)), None, _Dumper, sort_keys=False, allow_unicode=True)


def _nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        functools.reduce(lambda at, part: at.setdefault(part, {}), sections, nested)[name] = value
    return nested
