"""Pytrees as flat dictionaries of named arrays."""

import functools
import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...envs import as_numbers, is_key


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """A pytree's leaves on the host, by their dotted paths."""
    return {
        _name(path): leaf if isinstance(leaf, np.ndarray) else np.asarray(as_numbers(leaf))
        for path, leaf in jax.tree.leaves_with_path(tree)
        if np.size(leaf)
    }


def named_shapes(tree: Any) -> dict[str, str]:
    """The types and shapes of what `named_arrays` gives, as in float32[4, 64]."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(path): f"{leaf.dtype}{list(leaf.shape)}" for path, leaf in leaves if leaf.size}


def fill(template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`. Raises `ValueError` where an array does not fit."""

    def lookup(path: Any, like: Any) -> Any:
        if not like.size:
            return np.zeros(like.shape, like.dtype)
        array = arrays.get(_name(path))
        if array is not None and is_key(like):
            array = jax.random.wrap_key_data(jnp.asarray(array))
        elif array is not None and array.dtype.kind == "V":  # NumPy stores bfloat16 as bytes.
            array = array.view(like.dtype)
        elif array is not None and {array.dtype.name, like.dtype.name} == {"float32", "float64"}:
            array = array.astype(like.dtype)  # JAX's 64-bit mode may be on in only one process.
        if array is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            found = "missing" if array is None else f"{array.dtype}{list(array.shape)}"
            raise ValueError(f"{_name(path)} is {found}, not {like.dtype}{list(like.shape)}")
        return array

    return jax.tree.map_with_path(lookup, template)


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those whose names begin with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def npz_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    archive = io.BytesIO()  # On a file, NumPy would make several system calls for each array.
    np.savez(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def sha256(arrays: Mapping[str, np.ndarray]) -> str:
    """A hash of names, shapes, types and bytes."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        digest.update(f"{name}{array.shape}{array.dtype}".encode() + array.tobytes())
    return digest.hexdigest()


@functools.lru_cache(4096)  # All the runs of a population have the same paths.
def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "_")
