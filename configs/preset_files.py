"""The tuned presets that ship in presets/<agent>/."""

import functools
from pathlib import Path
from typing import Any

from ..envs import ATARI_SETTINGS, InputError
from .files import read_layer

_FOLDER = Path(__file__).parent / "presets"


@functools.cache
def _read(path: Path) -> dict[str, Any]:
    """A wide sweep resolves thousands of configs from one preset."""
    return read_layer(path)


def _paths(agent: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((_FOLDER / agent).glob("*.yaml"))}


def describe_presets(agent: str) -> dict[str, str]:
    """Each of an agent's presets, with the comment on its first line."""
    return {
        name: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for name, path in _paths(agent).items()
    }


def choose_preset(agent: str, kind: str, task: str, chosen: str = "auto") -> str:
    """`auto` is the task's own preset, or else its kind's, or else none."""
    if chosen != "auto":
        return chosen.removeprefix(f"{agent}/")
    return next(
        (name for name in (task.rpartition("-v")[0], kind) if name in _paths(agent)), "none"
    )


def preset_layer(agent: str, kind: str, chosen: str) -> dict[str, Any]:
    """A preset's settings, for an environment of this kind."""
    paths = _paths(agent)
    if chosen == "none":
        return {}
    if chosen not in paths:
        raise InputError.unknown("preset", chosen, [*paths, "none"], "See `shoal list presets`.")
    layer = dict(_read(paths[chosen]))
    if parent := layer.pop("extends", None):
        owner, _, name = parent.rpartition("/")
        layer = preset_layer(owner or agent, kind, name) | layer
    # A game's recipe can be lent to other pixel tasks, which have no Atari settings.
    unused = () if kind == "atari" else [f"env.{name}" for name in ATARI_SETTINGS]
    return {key: value for key, value in layer.items() if key not in unused}
