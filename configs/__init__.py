"""The typed run config, its readers, and tuned presets."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .resolution import resolve
    from .schema import EvalConfig, RunConfig

__all__ = ["EvalConfig", "RunConfig", "resolve"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that flags can be read without JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".resolution" if name == "resolve" else ".schema"
    return getattr(importlib.import_module(module, __name__), name)
