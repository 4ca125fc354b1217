"""The built-in settings without JAX, whose import is slow, for help and for mistyped flags.

The table is made from the settings' dataclasses when it is first needed, and is kept in the cache
under a name that changes with Shoal's source.
"""

import contextlib
import functools
import json
import os
from typing import Any, Literal, get_args, get_origin

from ..configs import Field
from ..envs import Setting
from ..launch.machine import cache_folder, source_fingerprint

Table = dict[str, dict[str, list[Any]]]
"""By agent and by key: the choices or whether it is a switch, the default, the help, and
other libraries' names."""


def agents() -> list[str]:
    """The default first."""
    return list(_table())


def fields_of(agent: str) -> dict[str, Field]:
    """An agent's `schema`, with types only as far as flags and help tell them apart."""
    if agent not in agents():
        from ..configs import schema

        return schema(agent)
    return {key: _field(*row) for key, row in _table()[agent].items()}


@functools.cache
def _table() -> Table:
    folder = cache_folder()
    path = folder and folder / f"flags-{source_fingerprint()}.json"
    with contextlib.suppress(OSError, ValueError):
        if path:
            return json.loads(path.read_bytes())
    text = json.dumps(_generated())
    with contextlib.suppress(OSError):
        if path:
            (own := path.with_suffix(f".{os.getpid()}")).write_text(text)
            own.replace(path)
    return json.loads(text)


def _generated() -> Table:
    from ..agents import ALGORITHMS
    from ..configs import is_importable, schema

    built_in = filter(is_importable, ALGORITHMS)
    return {name: {key: _row(*field) for key, field in schema(name).items()} for name in built_in}


def _row(kind: Any, default: Any, setting: Setting) -> list[Any]:
    return [
        get_args(kind) if get_origin(kind) is Literal else kind is bool,
        default,
        setting.help,
        setting.other_names,
    ]


def _field(kind: Any, default: Any, about: str, other_names: list[str]) -> Field:
    choices: Any = Literal
    kind = choices[*kind] if isinstance(kind, list) else bool if kind else str
    default = tuple(default) if isinstance(default, list) else default
    return Field(kind, default, Setting(about, other_names=tuple(other_names)))
