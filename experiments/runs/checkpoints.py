"""Atomic, checksummed checkpoints: checkpoints/<steps>/ holds Orbax arrays and a JSON record."""

import dataclasses
import hashlib
import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from ...agents import AgentState
from ...envs import InputError
from ...envs.errors import describe
from .files import sync, write_json
from .snapshot import Record, Snapshot, fill, named_arrays

_KEPT = 2
_log = logging.getLogger("shoal")


class Checkpoint(NamedTuple):
    """A checkpoint that has been read and verified."""

    path: Path
    arrays: dict[str, np.ndarray]
    record: Record

    def restore(self, name: str, template: Any) -> Any:
        """One field of the saved `Snapshot`, as a pytree like `template`."""
        try:
            tree = fill({name: _saved_part(template)}, self.arrays)[name]
        except ValueError as error:
            raise InputError(
                f"{self.path} does not fit the run's config.yaml: {error}. "
                "Undo any change to the config or to the environment."
            ) from error
        if isinstance(template, AgentState):
            return tree._replace(hyperparameters=template.hyperparameters)
        return tree

    def snapshot(self, like: Snapshot) -> Snapshot:
        """All of it, on the host, for a back end whose environments are saved."""
        names = ("state", "best", "actors", "running_returns")
        saved = {name: self.restore(name, getattr(like, name)) for name in names}
        return like._replace(record=self.record, **saved)

    def set_aside_newer(self) -> None:
        """Move damaged checkpoints that are newer than this one out of a resumed run's way."""
        folder = self.path.parent
        for path in _whole(folder):
            if int(path.name) > int(self.path.name):
                path.rename(Path(tempfile.mkdtemp(prefix="damaged-", dir=folder)) / path.name)


def _saved_part(tree: Any) -> Any:
    # Hyperparameters have one home, config.yaml.
    return tree._replace(hyperparameters=None) if isinstance(tree, AgentState) else tree


def _checkpointer() -> ocp.Checkpointer:
    # Orbax would otherwise wait for every other rank.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _whole(folder: Path) -> list[Path]:
    """The checkpoints whose writing was completed, newest first."""
    paths = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def save(folder: Path, snapshot: Snapshot) -> None:
    """Add a checkpoint, which appears whole or not at all, and drop all but the newest two."""
    target = folder / str(snapshot.record.steps)
    if target.exists():
        return
    partial = folder / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    fields = snapshot._replace(record=None)._asdict()
    arrays = named_arrays({name: _saved_part(tree) for name, tree in fields.items()})
    record = dataclasses.asdict(snapshot.record)
    _checkpointer().save(partial.absolute() / "arrays", arrays)
    files = sorted(str(path.relative_to(partial)) for path in partial.rglob("*") if path.is_file())
    checksum = _checksum(partial, files, record)
    write_json(partial / "record.json", {"record": record, "files": files, "sha256": checksum})
    for path in (*partial.rglob("*"), partial):
        sync(path)
    partial.rename(target)
    sync(folder)
    for old in _whole(folder)[_KEPT:]:
        shutil.rmtree(old.rename(partial))


def load_latest(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is intact, or None if none was ever written."""
    damage = []
    for path in (paths := _whole(folder)):
        try:
            checkpoint = _read(path)
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            damage.append(f"the checkpoint {path} is damaged ({describe(error)[:120]})")
        else:
            for message in damage:
                _log.warning("%s; using %s", message, path)
            return checkpoint
    if paths != _whole(folder):  # A run that is still going has replaced them.
        return load_latest(folder)
    if damage:
        raise InputError(f"{damage[0]}, and no other is whole. Restore a copy, or start a new run.")
    return None


def _read(path: Path) -> Checkpoint:
    saved = json.loads((path / "record.json").read_bytes())
    record = saved["record"]
    if _checksum(path, saved["files"], record) != saved["sha256"]:
        raise ValueError("its checksum does not match")
    arrays = _checkpointer().restore(path.absolute() / "arrays")
    for key in record.keys() & {"recent_returns", "pace"}:
        record[key] = tuple(record[key])
    return Checkpoint(path, arrays, Record(**record))


def _checksum(path: Path, files: list[str], record: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name in files:
        if not (path / name).is_file():
            raise ValueError(f"{name} is missing")
        digest.update((path / name).read_bytes())
    return digest.hexdigest()
