"""Reading times and data rates that carry their units."""

import re
from typing import Any

from ..envs import InputError

_QUANTITY = re.compile(r"(\d{1,15}\.?\d{0,20}|\.\d{1,20})(e[+-]?\d{1,2})? ?([^\d\s]*)", re.ASCII)
_SECONDS = {"us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "d": 86_400}
_SECONDS |= dict.fromkeys(("h", "hour", "hours"), 3600)
_SECONDS |= dict.fromkeys(("", "s", "sec", "seconds"), 1)
_SECONDS |= dict.fromkeys(("m", "min", "minutes"), 60)
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# Case matters here: b is a bit, and B a byte.
_RATES = {"B": 1, "B/s": 1} | dict.fromkeys(("bit", "bit/s", "b", "b/s", "bps"), 1 / 8)
_BYTES_PER_SECOND = {"": 1} | {
    prefix + unit: many * each
    for prefix, many in _PREFIXES.items()
    for unit, each in _RATES.items()
}


def parse_seconds(key: str, value: Any, example: str) -> float:
    """A bare number is seconds."""
    return _parse(key, str(value).lower(), _SECONDS, f"a time above 0, such as {example}")


def parse_bandwidth(key: str, value: Any) -> float:
    """In bytes per second, as a bare number is."""
    return _parse(key, str(value), _BYTES_PER_SECOND, "a rate above 0, such as 10Gbit or 500MB/s")


def _parse(key: str, text: str, units: dict[str, Any], wanted: str) -> float:
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[3] not in units or not (number := float(match[1] + (match[2] or ""))):
        raise InputError(f"{key} must be {wanted}, not {text[:40]!r}.")
    return number * units[match[3]]
