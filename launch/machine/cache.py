"""Where Shoal keeps what it can make again."""

import functools
import hashlib
import importlib.util
import os
from pathlib import Path

TRACE_VARIABLE = "SHOAL_CACHE_TRACES"
"""Traces are cached where this is 1. The command sets it, and a user's script does not, as that
may have changed what Shoal's functions do."""
_LAYERS = ("envs", "agents", "launch", "configs", "experiments")


def cache_folder() -> Path | None:
    """$XDG_CACHE_HOME/shoal, which is made if need be. None if it cannot be written."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


@functools.cache
def source_fingerprint() -> str:
    """A hash of Shoal's own code, for naming what was made from it."""
    digest = hashlib.sha256()
    for layer in _LAYERS:
        spec = importlib.util.find_spec(f"shoal.{layer}")
        assert spec is not None and spec.origin is not None
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:20]
