"""absl flags made from settings, and help that shows only those."""

import itertools
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from absl import flags

from ...configs import Field, keywords, read_flag
from ...envs import InputError, Setting

_HELP_COLUMN = 38
_DEFINITIONS: dict[Any, Any] = {bool: flags.DEFINE_bool, list: flags.DEFINE_multi_string}


def parse_flags(
    command: str, fields: Mapping[str, Field], arguments: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, with their values mostly still text, and the other arguments.

    A field whose type is `list` may be given many times.
    """
    fields = {**fields, **_open_ended(fields, arguments)}
    # A private registry, so that the flags of absl and of libraries stay out of it.
    registry = flags.FlagValues()
    for name, field in fields.items():
        define = _DEFINITIONS.get(field.type, flags.DEFINE_string)
        define(name, None, field.setting.help, flag_values=registry)
    see = f"See `shoal {command} --help`."
    try:
        _, *positional = registry(["shoal", *arguments])
    except flags.UnrecognizedFlagError as error:
        raise InputError.unknown("setting", error.flagname, fields, see) from error
    except flags.Error as error:
        raise InputError(f"{' '.join(str(error).split())}. {see}") from error
    given: dict[str, Any] = {
        name: registry[name].value for name in fields if registry[name].present
    }
    for name, value in given.items():
        if (keywords.is_keyword(name) or name in keywords.SECTIONS) and isinstance(value, str):
            given[name] = read_flag(name, value)
    return given, positional


def _open_ended(fields: Mapping[str, Field], arguments: Sequence[str]) -> dict[str, Field]:
    """Keywords, and settings that only a user's own agent has. The config checks them."""
    if "agent.name" not in fields:
        return {}
    found = {}
    own_agent = re.search(
        r"--(config|resume|agent(\.name)?[= ]\S*:|vary[= ]agent=)", " ".join(arguments)
    )
    for argument, following in itertools.zip_longest(arguments, arguments[1:], fillvalue="--"):
        name, equals, _ = argument.removeprefix("--").partition("=")
        is_open = keywords.is_keyword(name) or (own_agent and name.startswith("agent."))
        if is_open and argument.startswith("--") and name not in fields:
            alone = not equals and following.startswith("--")
            found[name] = Field(bool if alone else str, None, Setting("Not in any schema."))
    return found


def format_help(usage: str, about: str, fields: Mapping[str, Field]) -> str:
    """A command's help, with flags grouped by their section."""
    width = max(min(shutil.get_terminal_size().columns, 110), _HELP_COLUMN + 30)
    groups: dict[str, list[str]] = {}
    for name, field in fields.items():
        text = field.setting.help
        if get_origin(field.type) is Literal:
            text += f" One of {', '.join(get_args(field.type))}."
        flag = f"  --{name}{_shown(field)}".ljust(_HELP_COLUMN - 1) + " "
        line = textwrap.fill(text, width, initial_indent=flag, subsequent_indent=" " * _HELP_COLUMN)
        groups.setdefault(name.rpartition(".")[0] or "options", []).append(line)
    sections = ["\n".join([f"{title}:", *lines]) for title, lines in groups.items()]
    return "\n\n".join([f"usage: {usage}", textwrap.fill(about, width), *sections])


def _shown(field: Field) -> str:
    if field.default is None:
        return "" if field.type is bool else "=..."
    values = field.default if isinstance(field.default, tuple) else (field.default,)
    return "=" + ",".join(map(str, values)).lower()
