"""Shoal's commands as Python functions, and the run folder that they share."""

import importlib
from typing import TYPE_CHECKING, Any

from .callbacks import STOP

if TYPE_CHECKING:
    from .evaluation import evaluate
    from .exporting.command import export
    from .listing import list_names
    from .loading import load, read_metrics
    from .reporting.command import report
    from .scaling.command import scale
    from .sweeping.command import sweep
    from .training.command import train

__all__ = [
    "STOP",
    "evaluate",
    "export",
    "list_names",
    "load",
    "read_metrics",
    "report",
    "scale",
    "sweep",
    "train",
]

# Loaded on first use: a spawned environment worker imports this package, and needs no JAX.
_MODULES = {
    "evaluate": "evaluation",
    "export": "exporting.command",
    "list_names": "listing",
    "load": "loading",
    "read_metrics": "loading",
    "report": "reporting.command",
    "scale": "scaling.command",
    "sweep": "sweeping.command",
    "train": "training.command",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
