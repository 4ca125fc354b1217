"""Arrays that several processes share.

They are in a file without a name, handed on as a descriptor, so it goes with the last of them.
"""

import mmap
import os
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from .errors import RunError

_ALIGNMENT = 64  # XLA reads an array in place only if it starts on such a boundary.


def nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, this is not small in containers.
        return os.fdopen(os.memfd_create("shoal"), "r+b")
    return tempfile.TemporaryFile()


def shared_arrays(descriptor: int, like: Sequence[Any]) -> list[np.ndarray]:
    """NumPy views of a file, which grows if it is new. Only the shapes of `like` are used."""
    sizes = [each.size * each.dtype.itemsize for each in like]
    *starts, end = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    if not os.fstat(descriptor).st_size:
        os.ftruncate(descriptor, end)
    elif os.fstat(descriptor).st_size != end:
        raise RunError("its arrays differ from the run's. Has the environment's code changed?")
    memory = mmap.mmap(descriptor, end)
    return [
        np.ndarray(each.shape, each.dtype, memory, start)
        for each, start in zip(like, starts, strict=True)
    ]
