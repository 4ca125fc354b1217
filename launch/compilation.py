"""How programs are compiled, and spending less time on it.

The time goes to XLA's several hundred small kernels. Beyond the options here, a lower
optimisation level, fewer LLVM passes and a module split into more parts all save very little.
"""

import contextlib
import math
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

# JAX has no public way to keep one program out of the cache.
from jax._src.config import persistent_cache_min_compile_time_secs
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from .machine.cache import cache_folder

_LEVEL = "xla_backend_optimization_level"


class Compilation:
    """A jitted function that is traced at once, and then compiled on a thread of its own.

    XLA does not hold Python's lock, so the next program can be traced meanwhile.
    """

    def __init__(self, program: Any, *arguments: Any, cached: bool = True) -> None:
        """A program that no other process could use is not to be `cached`."""
        lowered = program.lower(*arguments)
        self.outputs = lowered.out_info
        """The shapes of what it returns."""
        self._lowered, thread = lowered, ThreadPoolExecutor(1, "shoal-compiler")
        self._compiled = thread.submit(_compile, lowered, cached)
        thread.shutdown(wait=False)
        self._copies: dict[Any, Any] = {}

    def result(self) -> Any:
        return self._compiled.result()

    def can_be_copied(self) -> bool:
        """It cannot if it calls back into Python, as `jax.debug.print` does."""
        return "python_cpu_callback" not in self._lowered.as_text()

    def result_on(self, device: Any) -> Any:
        """The result for the one device of any CPU client. Copying is quicker than compiling."""
        if device not in self._copies:
            program = self.result()
            if device not in program.runtime_executable().local_devices():
                program = deserialize_and_load(*serialize(program), backend=device.client)
            self._copies[device] = program
        return self._copies[device]


def use_compilation_cache() -> None:
    """Cache in $XDG_CACHE_HOME/shoal, unless JAX has been given a folder or none can be made."""
    if not jax.config.values["jax_compilation_cache_dir"] and (folder := cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A cache on a full disk only costs time, and the run reports its own disk if that is full.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache entry")


def training_jit(function: Callable[..., Any], platform: str, **options: Any) -> Any:
    """`jax.jit` for rollouts and updates. On a CPU, LLVM's later passes only cost time."""
    lighter = platform == "cpu" and _LEVEL not in os.environ.get("XLA_FLAGS", "")
    return jax.jit(function, compiler_options={_LEVEL: 1} if lighter else None, **options)


def unoptimised_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with less optimisation, for programs that take longer to compile than to run."""
    return jax.jit(function, compiler_options={_LEVEL: 0}, **options)


def few_rows_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for networks on a few rows, where repacking weights for YNNPACK would dominate.

    Only the CPU's compiler reads the option, so one function serves actors on any device.
    """
    unfused = {"xla_cpu_experimental_ynn_fusion_type": ""}
    return jax.jit(function, compiler_options=unfused, **options)


def _compile(lowered: Any, cached: bool) -> Any:
    with contextlib.nullcontext() if cached else persistent_cache_min_compile_time_secs(math.inf):
        return lowered.compile()
