"""Reading `env.wrappers` or `hooks`, from a flag, a file or Python, into the form of a config."""

from collections.abc import Mapping
from typing import Any

from ..envs import InputError, Passed, Wrappers, as_recorded, was_passed
from .files import read_flag
from .keywords import plain_value

_MOST = 32
_EXAMPLE = "'my_file:A, my_file:B: {size: 4}'"


def parse_wrappers(key: str, value: Any) -> Wrappers:
    """Nothing is imported. Text is a YAML list, whose brackets may be left out."""
    if isinstance(value, str) and not isinstance(value, Passed):
        value = read_flag(key, value if value.lstrip().startswith("[") else f"[{value}]")
    items = value if isinstance(value, list | tuple) and not _is_pair(value) else [value]
    if len(items) > _MOST:
        raise InputError(f"{key} has {len(items)} entries. Give at most {_MOST}.")
    return tuple(_entry(key, item) for item in items)


def _is_pair(item: Any) -> bool:
    """A class or a function with its keywords, as Python may give a wrapper."""
    return (
        isinstance(item, tuple)
        and len(item) == 2
        and callable(item[0])
        and isinstance(item[1], Mapping)
    )


def _entry(key: str, item: Any) -> Any:
    if isinstance(item, Mapping) and len(item) == 1:
        ((wrapper, keywords),) = item.items()
    else:
        wrapper, keywords = item if _is_pair(item) else (item, {})
    name, recorded = as_recorded(wrapper) if callable(wrapper) else (wrapper, {})
    if not (isinstance(name, str) and isinstance(keywords or {}, Mapping)):
        raise InputError(
            f"each of {key} is an import path, or one with a mapping of its arguments, as in "
            f"--{key}={_EXAMPLE}; not {item!r:.60}."
        )
    if not isinstance(name, Passed):
        name = _path(key, name.strip())
    keywords = plain_value(f"{key}' {name}", {**recorded, **(keywords or {})})
    return {name: keywords} if keywords else name


def _path(key: str, text: str) -> str:
    """`package.module.Name` is read as `package.module:Name`."""
    module, _, name = text.rpartition(":" if ":" in text else ".")
    if not (was_passed(text) or (module and all(map(str.isidentifier, name.split("."))))):
        raise InputError(f"{text[:60]!r} in {key} is no import path. Write --{key}={_EXAMPLE}.")
    return f"{module}:{name}"
