"""The policies that `keep_every` keeps: policies/<steps>.npz, for each multiple that is passed.

policies/0.npz is what the run took from its parent, if it had one.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...envs import InputError, describe
from .arrays import npz_bytes, read_npz
from .checkpoints import Checkpoint
from .files import write_atomically, writing
from .folder import RunFolder
from .record import Record

_MOST_NAMED = 12


def save(folder: RunFolder, multiple: int, step: int, arrays: Mapping[str, np.ndarray]) -> None:
    """`step` is that of the update which reached the multiple. `arrays` are a checkpoint's."""
    with writing(folder.policies):
        folder.policies.mkdir(exist_ok=True)
    archive = npz_bytes({"step": np.array(step, np.int64), **arrays})
    write_atomically(folder.policies / f"{multiple}.npz", archive)


def read(folder: Path, multiple: int) -> Checkpoint:
    """As a checkpoint that has only a `state`, without its optimiser."""
    if multiple not in (kept := _multiples(folder)):
        nearest = sorted(
            sorted(filter(None, kept), key=lambda each: abs(each - multiple))[:_MOST_NAMED]
        )
        fix = (
            f"Choose from best, last, {', '.join(map(str, nearest))}."
            if nearest
            else "Train with --keep_every=N to keep some."
        )
        raise InputError(f"{folder.parent} has kept no policy at {multiple:,} steps. {fix}")
    path = folder / f"{multiple}.npz"
    try:
        arrays = read_npz(path)
        return Checkpoint(path, arrays, Record(steps=int(arrays.pop("step"))))
    except Exception as error:  # NumPy and zipfile raise many kinds.
        raise InputError(
            f"{path} is damaged ({describe(error)[:120]}). Restore it, or choose another policy."
        ) from error


def drop_beyond(folder: Path, steps: int) -> None:
    """A run that goes on from a checkpoint will pass those steps again, maybe on a new path."""
    for multiple in _multiples(folder):
        if multiple > steps:
            (folder / f"{multiple}.npz").unlink()


def _multiples(folder: Path) -> list[int]:
    return [int(path.stem) for path in folder.glob("*.npz") if path.stem.isdecimal()]
