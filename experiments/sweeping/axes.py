"""What a sweep varies, and the points that it visits."""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...configs import SHORT_FOR, keywords, read_flag
from ...envs import InputError

Point = dict[str, Any]
"""A value for each setting that is varied."""
_RANGE = re.compile(
    r"(log[-_]?)?(uniform|randint) *[(:] *([^:,]+?) *[:,] *([^:,]+?) *\)?", re.IGNORECASE
)
_LIST_SETTINGS = ("network.hidden", "env.wrappers", "env.sum_info", "hooks")
_EXAMPLE = "--vary=agent.max_kl=0.01,0.03 or --vary=agent.max_kl=loguniform:1e-3:1e-1"


class Range(NamedTuple):
    """Both ends are included."""

    low: Any
    high: Any
    log: bool
    whole: bool = False

    def at(self, share: float) -> float:
        """The value that this `share` of draws are below."""
        low, high = self.low, self.high + self.whole
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return self.tidy(math.floor(value) if self.whole else value)

    def tidy(self, value: float) -> float:
        """With few enough digits to be read in a table and typed again."""
        if not self.whole:
            digits = 4 if self.log else 4 + max(0, round(-math.log10(self._relative_span())))
            value = float(f"{value:.{digits}g}")
        return min(max(value, self.low), self.high)

    def __str__(self) -> str:
        return f"{'log' * self.log}{'randint' if self.whole else 'uniform'}:{self.low}:{self.high}"

    def _relative_span(self) -> float:
        return (self.high - self.low) / max(abs(self.low), abs(self.high))


Axis = list[Any] | Range


def read_axes(vary: Any) -> dict[str, Axis]:
    """From a mapping, nested or dotted, or from `KEY=VALUES` flags. Values are not yet typed."""
    axes: dict[str, Axis] = {}
    for key, values in _entries([vary] if isinstance(vary, str) and vary else vary or {}):
        if (key := SHORT_FOR.get(key, key)) in axes:
            raise InputError(f"{key} is varied twice. Give all of its values at once.")
        axes[key] = _axis(key, values)
    return axes


def typed(key: str, axis: Axis, parse: Callable[[Any], Any]) -> Axis:
    """The axis with `parse` applied to its values, or to its ends."""
    if isinstance(axis, list):
        values = [parse(value) for value in axis]
        if len({repr(value) for value in values}) < len(values):
            raise InputError(f"{key} is given one value twice. For repeats, use --seeds.")
        return values
    low, high = parse(axis.low), parse(axis.high)
    if not (type(low) in (int, float) and type(high) in (int, float) and low < high):
        raise InputError(f"{key}'s range needs two numbers, the lower first. Or list its values.")
    if axis.log and low <= 0:
        raise InputError(f"{key}'s log-uniform range must lie above 0. Raise it, or use uniform.")
    # A keyword has no type, and `uniform:0:1` must not mean just 0 and 1.
    whole = axis.whole or (isinstance(low, int) and not keywords.is_keyword(key))
    if whole and (low % 1 or high % 1):
        raise InputError(f"{key}'s randint needs whole ends. Give those, or use uniform.")
    kind = int if whole else float
    return Range(kind(low), kind(high), axis.log, whole)


def grid_size(axes: Mapping[str, Axis]) -> int:
    return math.prod(len(axis) for axis in axes.values() if isinstance(axis, list))


def points(axes: Mapping[str, Axis], samples: int, seed: int) -> Iterator[Point]:
    """Each point of the grid, with the same `samples` draws from the ranges at each."""
    ranges = {key: axis for key, axis in axes.items() if isinstance(axis, Range)}
    lists = {key: axis for key, axis in axes.items() if isinstance(axis, list)}
    shares = np.random.default_rng(seed).random((samples if ranges else 1, len(ranges))).tolist()
    for *values, draw in itertools.product(*lists.values(), shares):
        point = dict(zip(lists, values, strict=True))
        point |= {key: ranges[key].at(share) for key, share in zip(ranges, draw, strict=True)}
        yield {key: point[key] for key in axes}


def unseen(candidates: Iterable[Point], seen: Iterable[Point] = ()) -> Iterator[Point]:
    """Without repeats, which would be the same runs and pass for further seeds."""
    known = {json.dumps(point) for point in seen}
    for point in candidates:
        if (text := json.dumps(point)) not in known:
            known.add(text)
            yield point


def _entries(vary: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(vary, Mapping):
        for name, values in vary.items():
            if isinstance(values, Mapping) and not keywords.is_keyword(f"{prefix}{name}"):
                yield from _entries(values, f"{prefix}{name}.")
            else:
                yield f"{prefix}{name}", values
        return
    for flag in vary if isinstance(vary, list | tuple) else [vary]:
        key, equals, values = str(flag).partition("=")
        if not equals:
            raise InputError(f"vary needs a setting and its values, as in {_EXAMPLE}.")
        yield key.strip().removeprefix("--"), values


def _axis(key: str, values: Any) -> Axis:
    if isinstance(values, str):
        if match := _RANGE.fullmatch(values.strip()):
            low, high = map(keywords.Untyped, match.group(3, 4))
            return Range(low, high, bool(match[1]), match[2].lower() == "randint")
        if re.match(r"\s*(log[-_]?)?(uniform|randint) *[(:]", values, re.IGNORECASE):
            raise InputError(f"{key}'s range needs two ends, as in loguniform:1e-3:1e-1.")
        # A colon within a name would otherwise begin a mapping.
        simple = not re.search(r"[\[{\"']", values)
        values = (
            [keywords.Untyped(value.strip()) for value in values.split(",") if value.strip()]
            if simple
            else _listed(key, values)
        )
    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        values = [values]
    if not (values := list(itertools.islice(values, 1_000_000))):
        raise InputError(f"{key} has no values to vary over. Give some, as in {_EXAMPLE}.")
    return values


def _listed(key: str, text: str) -> list[Any]:
    """`[1,2],[3]` is two values. So is `[1,2]`, for a setting that cannot take a list."""
    values = read_flag(f"vary={key}", f"[{text}]")
    takes_lists = keywords.is_keyword(key) or key in _LIST_SETTINGS
    bracketed = len(values) == 1 and isinstance(values[0], list)
    return values[0] if bracketed and not takes_lists else values
