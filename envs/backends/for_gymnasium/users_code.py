"""What an environment's code depends on, beside its instance."""

import contextlib
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterable
from types import ModuleType

import gymnasium

from ..adapting.objects import serialised
from .objects import layers

Digests = dict[str, bytes | None]
_GLOBAL_DRAW = re.compile(r"\brandom\.(?!default_rng|Generator|Random)\w+\(")


def modules_of(env: gymnasium.Env) -> set[str]:
    """Those that define it and its wrappers. A script's own classes travel with their variables."""
    classes = (cls for layer in layers(env) for cls in type(layer).__mro__)
    names = {cls.__module__ for cls in classes} - {"__main__", "builtins", "typing", "abc"}
    return {name for name in names if not name.startswith(("shoal.", "gymnasium.core"))}


def users_modules() -> set[str]:
    """Those that have been imported, and belong to no installed library."""
    files = {name: getattr(module, "__file__", None) for name, module in sys.modules.copy().items()}
    return {
        name
        for name, file in files.items()
        if file and name.partition(".")[0] not in ("shoal", "__main__", "__mp_main__")
        if not (file.startswith(sysconfig.get_path("stdlib")) or "-packages" in file)
    }


def variables_in(modules: Iterable[str]) -> Digests:
    """A digest of each variable of these modules and of their classes, by its dotted name."""
    digests: Digests = {}

    def add(prefix: str, owner: ModuleType | type) -> None:
        for name, value in vars(owner).copy().items():
            if not name.startswith("__"):
                digests[f"{prefix}.{name}"] = _digest(value)
                if isinstance(value, type) and value.__module__ == prefix:
                    add(f"{prefix}.{name}", value)

    for module in sys.modules.keys() & set(modules):
        add(module, sys.modules[module])
    return digests


def _digest(value: object) -> bytes | None:
    """Without what differs between any two processes: a set's order, and a space's generator."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    data = serialised(repr(value) if isinstance(value, gymnasium.Space) else value)
    return data and hashlib.sha256(data).digest()


def may_draw_globally(env: gymnasium.Env) -> bool:
    """Whether its source calls `random` or `np.random`, as the first steps need not show."""
    for cls in {cls for layer in layers(env) for cls in type(layer).__mro__}:
        if not cls.__module__.startswith(("shoal.", "gymnasium.", "typing")):
            with contextlib.suppress(OSError, TypeError):  # It has no source.
                if _GLOBAL_DRAW.search(inspect.getsource(cls)):
                    return True
    return False
