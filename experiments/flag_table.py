"""The built-in settings without JAX, whose import takes seconds, for help and for mistyped flags.

flag_table.jsonl is made from the dataclasses by `python -m shoal.experiments.flag_table`.
"""

import functools
import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ..configs.values import Field
from ..envs import Setting

PATH = Path(__file__).with_suffix(".jsonl")
_SHARED = "*"


def agents() -> list[str]:
    """The default first."""
    return [name for name in _table() if name != _SHARED]


def fields_of(agent: str) -> dict[str, Field]:
    """An agent's `schema`, with types only as far as flags and help tell them apart."""
    if agent not in agents():
        from ..configs.schema import schema

        return schema(agent)
    return {key: _field(*row) for key, row in (_table()[_SHARED] | _table()[agent]).items()}


def generated() -> str:
    """A line for each setting: under its agent, or once if it is the same for all of them."""
    from ..agents import ALGORITHMS
    from ..configs.schema import schema

    own = {name: {key: _row(*field) for key, field in schema(name).items()} for name in ALGORITHMS}
    first, *others = own.values()
    shared = {key: row for key, row in first.items() if all(o.get(key) == row for o in others)}
    shared = {key: row for key, row in shared.items() if not key.startswith("agent.")}
    lines = [(_SHARED, *item) for item in shared.items()]
    lines += [
        (name, key, row) for name in own for key, row in own[name].items() if key not in shared
    ]
    return "".join(json.dumps(line) + "\n" for line in lines)


@functools.cache
def _table() -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = {}
    for owner, key, row in map(json.loads, PATH.read_text(encoding="utf-8").splitlines()):
        table.setdefault(owner, {})[key] = row
    return table


def _row(kind: Any, default: Any, setting: Setting) -> list[Any]:
    return [get_args(kind) if get_origin(kind) is Literal else kind is bool, default, setting.help]


def _field(kind: Any, default: Any, about: str) -> Field:
    choices: Any = Literal
    kind = choices[*kind] if isinstance(kind, list) else bool if kind else str
    return Field(kind, tuple(default) if isinstance(default, list) else default, Setting(about))


if __name__ == "__main__":
    PATH.write_text(generated(), encoding="utf-8")
