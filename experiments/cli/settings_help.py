"""Help for a run's settings, with the values that the command as it was typed would use."""

from collections.abc import Mapping
from fnmatch import fnmatch
from typing import Any, NamedTuple

from ...configs import SHORT_FOR, Field, choose_preset, keywords, preset_layer
from ...envs import ATARI_SETTINGS, DEVICE_BACKENDS
from .. import flag_table

_ORDER = ("agent", "env", "network", "", "eval", "stop")
_NAME_THE_ENVIRONMENT = ("env", "env.name", "config", "start_from", "resume")


class SettingsHelp(NamedTuple):
    about: str
    fields: dict[str, Field]
    """In the order in which they are shown, each with its value in place of its default."""


def settings_help(given: dict[str, Any], own: Mapping[str, Field], full: bool) -> SettingsHelp:
    """`own` are the command's flags that are no settings. `full` also shows what does not apply."""
    settings = {SHORT_FOR.get(key, key): value for key, value in given.items() if key not in own}
    if given.keys() & _NAME_THE_ENVIRONMENT and (found := _resolved(settings, given)):
        values, kind = found
        about = "The values shown are those that this command would use."
    else:
        values, kind = _without_an_environment(settings), None
        about = (
            f"The values shown are with the preset {values['preset']}. Add --env to see those for "
            "an environment, and --agent for another agent's."
        )
    fields = flag_table.fields_of(values["agent.name"])
    shown = {key: field._replace(default=values.get(key)) for key, field in fields.items()}
    if not full:
        hidden = _not_applying(values, kind)
        shown = {
            key: shown[key]
            for key in shown
            if key in SHORT_FOR.values() or not any(fnmatch(key, pattern) for pattern in hidden)
        }
        about += " --helpfull also lists the settings that do not apply."
    shown = dict(sorted({**own, **shown}.items(), key=lambda item: _place(item[0])))
    short = {key: name for name, key in SHORT_FOR.items()}
    return SettingsHelp(about, {short.get(key, key): field for key, field in shown.items()})


def _resolved(settings: dict[str, Any], given: dict[str, Any]) -> tuple[dict[str, Any], str] | None:
    """The settings and the kind of environment. This imports JAX and the environment."""
    from ...configs import to_settings
    from ...envs import InputError, find_env
    from ..training.request import Request

    request = Request(settings, config=given.get("config"), resume=given.get("resume"))
    try:
        config = request.resolve()
    except InputError:
        if given.keys() & {"env", "env.name", "start_from"}:
            raise
        return None  # A sweep's file or folder, perhaps.
    return to_settings(config), find_env(config.env.name, config.env.backend)[1]


def _without_an_environment(settings: dict[str, Any]) -> dict[str, Any]:
    agent = settings.get("agent.name", flag_table.agents()[0])
    values = {key: field.default for key, field in flag_table.fields_of(agent).items()}
    preset = choose_preset(agent, "classic", "", settings.get("preset", "auto"))
    plain = {key: value for key, value in settings.items() if not keywords.is_keyword(key)}
    return (
        values
        | preset_layer(agent, "atari", preset)
        | plain
        | {"agent.name": agent, "preset": preset}
    )


def _not_applying(values: dict[str, Any], kind: str | None) -> list[str]:
    backend, schedule = values["env.backend"], values["schedule"]
    is_spread = values["cluster.name"] != "local" or str(values["processes"]) != "1"
    has_actors = kind is not None and backend not in DEVICE_BACKENDS and schedule != "hogwild"
    applies = {
        ("workers", "hogwild.*"): schedule == "hogwild",
        ("actors.*",): has_actors or schedule == "pipelined",
        ("replay.*",): any(key.startswith("agent.replay") for key in values),
        ("cluster.*",): is_spread,
        ("hook_every",): bool(values["hooks"]),
        ("adapt.*",): values["adapt.rule"] != "none",
        tuple(f"env.{name}" for name in ATARI_SETTINGS): kind == "atari",
        ("env.threads",): backend in ("auto", "envpool"),
        ("env.subprocesses", "env.action_mask"): backend in ("auto", "gymnasium"),
        ("env.space_rules", "env.origins", "network.least_deviation"): False,
        ("start_sha256", "earlier_*"): False,
    }
    return [pattern for patterns, wanted in applies.items() if not wanted for pattern in patterns]


def _place(key: str) -> tuple[int, bool]:
    section = key.rpartition(".")[0]
    return _ORDER.index(section) if section in _ORDER else len(
        _ORDER
    ), key not in SHORT_FOR.values()
