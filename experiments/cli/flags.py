"""absl flags made from settings, and help that shows only those."""

import itertools
import json
import re
import shutil
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from absl import flags

from ...configs import SHORT_FOR, Field, keywords, read_flag, unknown_settings
from ...envs import InputError, Setting

_HELP_COLUMN = 38
_DEFINITIONS: dict[Any, Any] = {bool: flags.DEFINE_bool, list: flags.DEFINE_multi_string}


def parse_flags(
    command: str,
    fields: Mapping[str, Field],
    arguments: Sequence[str],
    not_of_agent: Collection[str] = (),
) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, with their values mostly still text, and the other arguments.

    A field whose type is `list` may be given many times. `not_of_agent` are the fields that
    belong only to other agents, and so are not offered in place of an unknown flag.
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
        typed = (
            word.lstrip("-").partition("=")[0]
            for word in arguments
            if re.match("--?[a-zA-Z]", word)
        )
        unknown = [name for name in typed if not {name, name.removeprefix("no")} & fields.keys()]
        own = {name: field for name, field in fields.items() if name not in not_of_agent}
        raise unknown_settings(unknown or [error.flagname], own, fields, "setting", see) from error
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
    if "env.name" not in fields:
        return {}
    found = {}
    own_agent = re.search(
        r"--(config|resume|start_from|agent(\.name)?[= ]\S*:|vary[= ]agent=)", " ".join(arguments)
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
        section = SHORT_FOR.get(name, name).rpartition(".")[0].partition(".")[0]
        groups.setdefault(section or "options", []).append(line)
    sections = ["\n".join([f"{title}:", *lines]) for title, lines in groups.items()]
    return "\n\n".join([f"usage: {usage}", textwrap.fill(about, width), *sections])


def _shown(field: Field) -> str:
    if field.default is None:
        return "" if field.type is bool else "=..."
    if isinstance(value := field.default, tuple | list):
        is_plain = value and not any(isinstance(item, Mapping) for item in value)
        return "=" + (",".join(map(str, value)) if is_plain else json.dumps(value))
    return f"={str(value).lower() if isinstance(value, bool) else value}"
