"""JAX's typed random keys, which an environment may keep in its state and NumPy cannot hold."""

from typing import Any

import jax
import jax.numpy as jnp


def is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_numbers(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def as_typed_key(key: jax.Array) -> jax.Array:
    """An environment that keeps a key in its state needs one kind, from every caller."""
    return key if is_key(key) else jax.random.wrap_key_data(key)
