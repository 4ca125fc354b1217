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


def preset_layer(agent: str, kind: str, task: str, chosen: str | None) -> dict[str, Any]:
    """The settings of the `chosen` preset; by default the task's own, or else its kind's."""
    paths = _paths(agent)
    if chosen is None:
        family = task.rpartition("-v")[0]
        chosen = next((name for name in (family, kind) if name in paths), "none")
    chosen = chosen.removeprefix(f"{agent}/")
    if chosen == "none":
        return {}
    if chosen not in paths:
        raise InputError.unknown("preset", chosen, [*paths, "none"], "See `shoal list presets`.")
    layer = dict(_read(paths[chosen]))
    if parent := layer.pop("extends", None):
        owner, _, name = parent.rpartition("/")
        layer = preset_layer(owner or agent, kind, task, name) | layer
    # A game's recipe can be lent to other pixel tasks, which have no Atari settings.
    unused = () if kind == "atari" else [f"env.{name}" for name in ATARI_SETTINGS]
    return {key: value for key, value in layer.items() if key not in unused}
