"""Atomic, checksummed checkpoints: checkpoints/<steps>/ holds arrays.npz and record.json."""

import contextlib
import hashlib
import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...agents import AgentState
from ...envs import InputError, describe
from ...launch.schedules import Snapshot
from . import format_1
from .arrays import fill, named_arrays
from .files import sync, write_json, writing
from .record import Record

_KEPT = 2
_ARRAYS = "arrays.npz"
_log = logging.getLogger("shoal")


class Checkpoint(NamedTuple):
    """A checkpoint that has been read and verified."""

    path: Path
    arrays: dict[str, np.ndarray]
    record: Record
    recent_returns: tuple[float, ...]

    def restore(self, name: str, template: Any) -> Any:
        """One field of the saved `Snapshot`, as a pytree like `template`."""
        arrays = self.arrays
        if name.endswith("_returns") and name in arrays:  # Format 1 has them as float64.
            arrays = {name: arrays[name].astype(template.dtype)}
        try:
            tree = fill({name: _saved_part(template)}, arrays)[name]
        except ValueError as error:
            raise InputError(
                f"{self.path} does not fit the run's config.yaml: {error}. "
                "Undo any change to the config or to the environment."
            ) from error
        if isinstance(template, AgentState):
            return tree._replace(hyperparameters=template.hyperparameters)
        return tree

    def set_aside_newer(self, folder: Path) -> None:
        """Move damaged checkpoints that are newer than this one out of a resumed run's way."""
        for path in _completed(folder):
            if int(path.name) > int(self.path.name):
                path.rename(Path(tempfile.mkdtemp(prefix="damaged-", dir=folder)) / path.name)


def newest_step(folder: Path) -> int | None:
    return next((int(path.name) for path in _completed(folder)), None)


def save(folder: Path, snapshot: Snapshot, record: Record) -> None:
    """Add a checkpoint, which appears whole or not at all, and drop all but the newest two.

    It is read back before it takes its name, and so before any older one goes.
    """
    target, partial, unwanted = folder / str(record.steps), folder / ".partial", folder / ".old"
    fields = snapshot._replace(recent_returns=None)._asdict()
    arrays = named_arrays({name: _saved_part(tree) for name, tree in fields.items()})
    described = vars(record) | {"recent_returns": snapshot.recent_returns}
    with writing(target), contextlib.ExitStack() as on_failure:
        folder.mkdir(exist_ok=True)
        for leftover in (partial, unwanted):
            shutil.rmtree(leftover, ignore_errors=True)
        on_failure.callback(shutil.rmtree, partial, ignore_errors=True)
        partial.mkdir()
        np.savez(partial / _ARRAYS, allow_pickle=False, **arrays)
        checksum = _checksum(partial, [_ARRAYS], described)
        sync(partial / _ARRAYS)
        write_json(
            partial / "record.json", {"record": described, "files": [_ARRAYS], "sha256": checksum}
        )
        _require_readable(partial, arrays)
        sync(partial)
        if target.exists():  # An evaluation has been played since it was written.
            target.rename(unwanted)
        partial.rename(target)
        sync(folder)
    shutil.rmtree(unwanted, ignore_errors=True)
    for old in _completed(folder)[_KEPT:]:
        shutil.rmtree(old.rename(unwanted))


def load_latest(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is intact, or None if none was ever written."""
    damage = []
    for path in (paths := _completed(folder)):
        try:
            checkpoint = _read(path)
        except Exception as error:  # NumPy, zipfile and TensorStore raise many kinds.
            damage.append(f"the checkpoint {path} is damaged ({describe(error)[:120]})")
        else:
            for message in damage:
                _log.warning("%s; using %s", message, path)
            return checkpoint
    if paths != _completed(folder):  # A run that is still going has replaced them.
        return load_latest(folder)
    if damage:
        raise InputError(f"{damage[0]}, and no other is whole. Restore a copy, or start a new run.")
    return None


def _saved_part(tree: Any) -> Any:
    # Hyperparameters have one home, config.yaml.
    return tree._replace(hyperparameters=None) if isinstance(tree, AgentState) else tree


def _completed(folder: Path) -> list[Path]:
    """The checkpoints whose writing was completed, newest first."""
    paths = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def _require_readable(path: Path, arrays: dict[str, np.ndarray]) -> None:
    try:
        read = _read(path).arrays
    except Exception as error:
        raise OSError(f"it could not be read back ({describe(error)[:120]})") from error
    if read.keys() != arrays.keys():
        raise OSError("it was read back with other arrays")


def _read(path: Path) -> Checkpoint:
    saved = json.loads((path / "record.json").read_bytes())
    record = saved["record"]
    if _checksum(path, saved["files"], record) != saved["sha256"]:
        raise ValueError("its checksum does not match")
    if _ARRAYS in saved["files"]:
        with np.load(path / _ARRAYS, allow_pickle=False) as archive:
            arrays = dict(archive)
    else:
        arrays, record = format_1.read_arrays(path), format_1.migrated_record(record)
    recent_returns = tuple(record.pop("recent_returns"))
    return Checkpoint(path, arrays, Record(**record), recent_returns)


def _checksum(path: Path, files: list[str], record: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name in files:
        if not (path / name).is_file():
            raise ValueError(f"{name} is missing")
        digest.update((path / name).read_bytes())
    return digest.hexdigest()
