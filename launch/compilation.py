"""How programs are compiled, and spending less time on it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

_LEVEL = "xla_backend_optimization_level"


def use_compilation_cache() -> None:
    """Cache in $XDG_CACHE_HOME/shoal, unless JAX has been given a folder or none can be made."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def usual_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` for rollouts and updates. On a CPU, LLVM's later passes only cost time."""
    lighter = jax.default_backend() == "cpu" and _LEVEL not in os.environ.get("XLA_FLAGS", "")
    return jax.jit(function, compiler_options={_LEVEL: 1} if lighter else None)


def light_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` with less optimisation, for programs that take longer to compile than to run."""
    return jax.jit(function, compiler_options={_LEVEL: 0})


def few_rows_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` for networks on a few rows, where repacking weights for YNNPACK would dominate."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    return jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None)
