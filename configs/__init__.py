"""The typed run config, its readers, and tuned presets."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .merging import resolve
    from .run_config import EvalConfig, RunConfig

__all__ = ["EvalConfig", "RunConfig", "resolve"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that flags can be read without JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".merging" if name == "resolve" else ".run_config"
    return getattr(importlib.import_module(module, __name__), name)
