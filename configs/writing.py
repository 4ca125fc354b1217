"""Writing a run config as YAML that reads back the same."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import yaml

from . import keywords
from .run_config import RunConfig, to_settings


class _Dumper(yaml.SafeDumper):
    """Quotes the text that Shoal, unlike PyYAML, would read as something else: 1e-3, or None."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        plain = keywords.stays_text(data)
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), None if plain else "'")

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(config: RunConfig) -> str:
    return settings_to_yaml(to_settings(config))


def settings_to_yaml(settings: Mapping[str, Any]) -> str:
    return "".join(_as_yaml(json.dumps({key: value})) for key, value in nest(settings).items())


@functools.lru_cache(256)  # PyYAML is slow, and a sweep's trials differ in few sections.
def _as_yaml(entry: str) -> str:
    return yaml.dump(json.loads(entry), None, _Dumper, sort_keys=False, allow_unicode=True)


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        functools.reduce(lambda at, part: at.setdefault(part, {}), sections, nested)[name] = value
    return nested
