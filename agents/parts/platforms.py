"""Choosing a computation's form by the kind of device that it is compiled for."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import jax

_portable = contextvars.ContextVar("portable", default=False)


@contextlib.contextmanager
def portable_forms() -> Iterator[None]:
    """What is traced within takes every computation's usual form, as another runtime needs."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def tracing_portably() -> bool:
    return _portable.get()


def traced_platform() -> str | None:
    """Under `shard_map`, the platform of its mesh. A plain `jit` does not know while it traces."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device and device.platform


def by_platform(*arguments: Any, cpu: Callable[..., Any], default: Callable[..., Any]) -> Any:
    """`lax.platform_dependent`, but if the platform is known, only its own form is traced.

    Differentiating both forms makes a CNN's gradient take twice as long to trace.
    """
    if tracing_portably():
        return default(*arguments)
    if platform := traced_platform():
        return (cpu if platform == "cpu" else default)(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=default)
