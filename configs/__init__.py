"""The typed run config, its readers, and tuned presets."""

from .merging import resolve
from .run_config import EvalConfig, RunConfig

__all__ = ["EvalConfig", "RunConfig", "resolve"]
