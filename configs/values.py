"""Reading one value, the same way from a flag, a YAML file or Python."""

import operator
import re
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, NewType, Union, get_args, get_origin

from ..envs import InputError, Lines, Passed, Setting, Wrappers
from .units import parse_seconds
from .wrappers import parse_wrappers

Seconds = NewType("Seconds", float)
"""A time, which may be given with its unit."""
WhichPolicy = Literal["best", "last"] | int
"""One of a run's policies. A number is the count of steps at which it was kept."""

# Commas may only group thousands, and "1,500" alone could be 1.5: floats take none.
_NUMBER = re.compile(r"([+-]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmgb]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+")
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_NONE = ("null", "none", "~")
_LARGEST = {int: 2**31 - 1, float: 1e30}
_LONGEST_LIST = 64


class Field(NamedTuple):
    type: Any
    default: Any
    setting: Setting

    def parse(self, key: str, value: Any) -> Any:
        return parse_value(key, value, self.type, self.setting)


def parse_value(key: str, value: Any, value_type: Any, setting: Setting) -> Any:
    """Convert `value` to `value_type`, within the setting's limits."""
    if value_type is Any:  # Text, or from Python an object that its user checks.
        return parse_value(key, value, str, setting) if isinstance(value, str) else value
    if value_type == Wrappers:
        return parse_wrappers(key, value)
    if value_type is Lines:
        lines = value if isinstance(value, list | tuple) else str(value or "").splitlines()
        if not all(isinstance(line, str) for line in lines):
            raise InputError(f"{key} must be lines of text. Put each in quotes.")
        text = "\n".join(lines).strip()
        return "none" if text.lower() in ("", "[]", *_NONE) else text
    if get_origin(value_type) in (Union, UnionType):
        return _word_or_number(key, value, get_args(value_type), setting)
    if get_origin(value_type) is tuple:
        if isinstance(value, str) and (not value.strip() or re.search(r",0\d", value)):
            raise InputError(
                f"{key} must be a list such as 1024,64, or [] for none, not {value!r}."
            )
        items = (
            value if isinstance(value, list | tuple) else re.findall(r"[^\s,()\[\]]+", str(value))
        )
        if len(items) > _LONGEST_LIST:
            raise InputError(f"{key} has {len(items)} entries. Give at most {_LONGEST_LIST}.")
        return tuple(parse_value(key, item, get_args(value_type)[0], setting) for item in items)
    if isinstance(value, list | tuple | dict):
        raise InputError(f"{key} takes one value, not a list.")
    text = "" if value is None else str(value).strip()
    if not text:
        raise InputError(f"{key} has no value. Give it one, or leave it out.")
    if value_type is str:
        return value if isinstance(value, Passed) else str(text)
    if value_type is Seconds:
        return 0.0 if text in ("0", "0.0", *_NONE) else parse_seconds(key, text, "90s, 30m or 2h")
    if value_type is bool:
        if text.lower() not in _TRUE + _FALSE:
            raise InputError(f"{key} must be true or false, not {text[:40]!r}.")
        return text.lower() in _TRUE
    if get_origin(value_type) is Literal:
        if text.lower() not in (choices := get_args(value_type)):
            raise InputError.unknown(key, text, choices, f"Choose from {', '.join(choices)}.")
        return text.lower()
    return _number(key, text, value_type, setting)


def _word_or_number(key: str, value: Any, options: tuple[Any, ...], setting: Setting) -> Any:
    """For a type such as `float | None`, or `Literal["best", "last"] | int`."""
    words = {word: word for option in options for word in get_args(option)}
    words |= dict.fromkeys(_NONE) if NoneType in options else {}
    if (text := str(value).strip().lower()) in words:
        return words[text]
    if text.isalpha() or not text:
        choices = ", ".join(word for word in words if word not in ("null", "~"))
        raise InputError(f"{key} must be {choices} or a number, not {text[:40]!r}.")
    return parse_value(key, value, float if float in options else int, setting)


def _number(key: str, text: str, value_type: type, setting: Setting) -> int | float:
    plain = text.lower().replace("\u2212", "-")
    if value_type is int and _GROUPED.fullmatch(plain):
        plain = re.sub(r"\D", "", plain)
    match = _NUMBER.fullmatch(plain) if len(plain) <= 64 else None
    exact = Decimal(match[1].replace("_", "")) * _SUFFIXES[match[2]] if match else None
    if exact is None or (value_type is int and exact != int(exact)):
        example = (
            "a whole number, such as 16 or 200k" if value_type is int else "a number, such as 0.01"
        )
        raise InputError(f"{key} must be {example}, not {text[:40]!r}.")
    number = value_type(exact)
    at_most = _LARGEST[value_type] if setting.at_most is None else setting.at_most
    for words, holds, limit in (
        ("at least", operator.ge, setting.at_least),
        ("above", operator.gt, setting.above),
        ("below", operator.lt, setting.below),
        ("at most", operator.le, at_most),
    ):
        if limit is not None and not holds(number, limit):
            raise InputError(f"{key} must be {words} {limit:,}, not {text}.")
    return number
