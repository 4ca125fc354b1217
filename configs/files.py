"""Turning a YAML file or a nested mapping into one layer of dotted keys."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..envs import InputError
from . import keywords
from .keywords import Untyped

MAX_BYTES = 65_536
MAX_DEPTH = 3 + keywords.MAX_DEPTH  # The file, a section and its keywords come first.
SHORT_FOR = {
    "agent": "agent.name",
    "env": "env.name",
    "network": "network.module",
    "cluster": "cluster.name",
    "adapt": "adapt.rule",
}
_SECTIONS = (*SHORT_FOR, *keywords.SECTIONS, "actors", "hogwild", "replay", "stop", "eval")


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, as YAML's own typing reads 1e-3 as text and 010 as 8."""

    def construct_scalar(self, node: Any) -> str:
        # JSON escapes a character such as an emoji in two halves, which YAML leaves apart.
        halves = str(super().construct_scalar(node)).encode("utf-16", "surrogatepass")
        text = halves.decode("utf-16", "surrogatepass")
        return text if node.style else Untyped(text)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(f"line {line}: {key.value} is set twice. Keep one.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def user_path(path: str | Path) -> Path:
    """A path with its ~ expanded, as shells do not do after `--flag=`."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise InputError(f"{path} names no home folder. Start it with ~/ or ./.") from error


def read_layer(path: str | Path) -> dict[str, Any]:
    """The settings in a YAML (or JSON) file, with their values still as text."""
    document = read_document(path)
    with naming(path):
        return flatten(document)


def read_document(path: str | Path) -> dict[str, Any]:
    """What such a file holds, still nested."""
    try:
        with user_path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}.") from error
    with naming(path):
        if len(data) > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES // 1024} KiB. Is it the right file?")
        documents = [document for document in _documents(data) if document]
        if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
            raise InputError("it must hold one set of `name: value` lines, such as `steps: 200k`.")
    return documents[0] if documents else {}


def read_flag(name: str, text: str) -> Any:
    """A flag's value where no schema types it. In brackets, braces or quotes, it is YAML."""
    if not text.lstrip().startswith(("[", "{", '"', "'")):
        return Untyped(text)
    with naming(f"--{name}"):
        return _documents(text)[0]


@contextlib.contextmanager
def naming(source: str | Path | None) -> Iterator[None]:
    """Say where the input that is refused within came from."""
    try:
        yield
    except InputError as error:
        if not source:
            raise
        raise InputError(f"{source}: {error}") from error


def _documents(text: str | bytes) -> list[Any]:
    try:
        depth = 0
        for event in yaml.parse(text, _TextLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(
                    f"it nests over {MAX_DEPTH} deep. Settings are `section: {{name: value}}`."
                )
        return list(yaml.load_all(text, _TextLoader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        fix = "Indent with spaces." if "'\\t'" in str(error.problem) else "Mend the YAML there."
        raise InputError(f"{line}{error.problem}. {fix}") from error
    except yaml.YAMLError as error:
        raise InputError("it is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Make `{"agent": {"max_kl": 1}}` into `{"agent.max_kl": 1}`; `agent: x` is `agent.name`."""
    layer = {}
    for key, value in _entries(settings):
        if key in layer:
            raise InputError(f"{key} is set twice. Keep one.")
        layer[key] = value
    return layer


def _entries(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if keywords.is_keyword(key):
            yield key, value
        elif isinstance(value, Mapping):
            if prefix and key not in keywords.SECTIONS:
                raise InputError(
                    f"{key} takes a value, not further settings. Check the indentation."
                )
            yield from _entries(value, f"{key}.")
        elif key in _SECTIONS and isinstance(value, str) and not value:
            continue  # A section with every line commented out.
        elif key in keywords.SECTIONS:
            raise InputError(f"{key} takes names and values, such as --{key}.size=5.")
        else:
            yield SHORT_FOR.get(key, key), value
