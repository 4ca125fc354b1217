"""Reading a command line, with absl flags that are made from settings."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from absl import flags

from ...configs import SHORT_FOR, Field, keywords, parse_wrappers, read_flag, unknown_settings
from ...envs import InputError, Setting
from .. import flag_table
from .help import format_help, settings_help

_HELP = dict.fromkeys(("help", "helpfull"), Field(bool, None, Setting("Show this text.")))
# Of any other flag the last wins, which here would drop a wrapper or a hook in silence.
_REPEATABLE = ("env.wrappers", "hooks")
_DEFINITIONS: dict[Any, Any] = {bool: flags.DEFINE_bool, list: flags.DEFINE_multi_string}


class HelpShown(Exception):
    """The command line asked for help, which has been printed."""


def read_flags(
    command: str, usage: str, about: str, fields: Mapping[str, Field], arguments: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, and the other arguments. Raises `HelpShown` if help was one."""
    given, positional = parse_flags(command, {**fields, **_HELP}, arguments)
    if given.pop("help", False) | given.pop("helpfull", False):
        # --env is shown in place of --env.name.
        print(format_help(usage, about, {k: f for k, f in fields.items() if k != "env.name"}))
        raise HelpShown
    return given, positional


def read_run_flags(
    command: str, usage: str, about: str, own: dict[str, Field], arguments: Sequence[str]
) -> dict[str, Any]:
    """As `read_flags`, for a command that takes a run's settings as well as its `own` flags."""
    agents, line = flag_table.agents(), " ".join(arguments)
    settings = {key: field for name in agents for key, field in flag_table.fields_of(name).items()}
    fields = {short: settings[key] for short, key in SHORT_FOR.items()} | own | settings
    *_, agent = re.findall(r"--agent(?:\.name)?[= ](\S+)", line) or agents[:1]
    is_known = agent in agents and not re.search("--(config|resume|start_from)", line)
    of_others = settings.keys() - flag_table.fields_of(agent).keys() if is_known else ()
    given, positional = parse_flags(command, fields | _HELP, arguments, of_others)
    if (full := given.pop("helpfull", False)) | given.pop("help", False):
        print(settings_help(usage, about, own, given, full))
        raise HelpShown
    if positional:
        raise InputError(f"unexpected argument {positional[0]!r}. Settings are --name=value.")
    for name in ("out", "config", "preset", "resume"):
        if given.get(name) == "":
            raise InputError(f"--{name} has no value. Give it one, or leave it out.")
    return given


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
        define = _DEFINITIONS.get(list if name in _REPEATABLE else field.type, flags.DEFINE_string)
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
        if name in _REPEATABLE:
            given[name] = [entry for text in value for entry in parse_wrappers(name, text)]
        elif (keywords.is_keyword(name) or name in keywords.SECTIONS) and isinstance(value, str):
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
