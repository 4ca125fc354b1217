"""Choosing a computation's form by the kind of device that it is compiled for."""

from collections.abc import Callable
from typing import Any

import jax


def traced_platform() -> str | None:
    """Under `shard_map`, the platform of its mesh. A plain `jit` does not know while it traces."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device and device.platform


def by_platform(*arguments: Any, cpu: Callable[..., Any], default: Callable[..., Any]) -> Any:
    """`lax.platform_dependent`, but if the platform is known, only its own form is traced.

    Differentiating both forms makes a CNN's gradient take twice as long to trace.
    """
    if platform := traced_platform():
        return (cpu if platform == "cpu" else default)(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=cpu, default=default)
