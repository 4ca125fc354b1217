"""Atomic, checksummed checkpoints: checkpoints/<steps>/ holds arrays.npz and record.json."""

import contextlib
import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ...agents import AgentState
from ...envs import InputError, describe
from ...launch import Count, RunState
from . import migrations
from .arrays import fill, named_arrays, npz_bytes, read_npz
from .files import json_text, sync, writing
from .folder import RunFolder
from .record import Record

_KEPT = 2
REPLAY, STAGED_REPLAY = "replay", ".replay-"
_ARRAYS, _RECORD = "arrays.npz", "record.json"
# These follow from the config and the record, as hyperparameters do. A buffer has its own files.
_NOT_SAVED = ("steps", "total_steps", "updates", "key", "fault", "env_parameters", "replay")
_log = logging.getLogger("shoal")


class Checkpoint(NamedTuple):
    """A checkpoint that has been read and verified."""

    path: Path
    arrays: dict[str, np.ndarray]
    record: Record

    def has_episodes_for(self, run: RunState) -> bool:
        """Whether its episodes can go on in this run. Those of host environments cannot."""
        return bool(run.actors) and any(name.startswith("actors.") for name in self.arrays)

    def restore(self, new: RunState) -> RunState:
        """The saved run, given a new one of the same config. Both are on the host."""
        new = like = new._replace(recent=new.recent.including(self.record.measures))
        if not (episodes_go_on := self.has_episodes_for(new)):
            like = new.with_episodes_of(jax.tree.map(lambda _: None, new))
        fields, h = self._filled(_saved_part(like)), new.agent.hyperparameters
        agent, best = (fields.pop(name)._replace(hyperparameters=h) for name in ("state", "best"))
        counts = {"steps": Count.of(self.record.steps), "updates": np.int32(self.record.updates)}
        run = new._replace(agent=agent, **fields, **counts)
        if not episodes_go_on:
            run = run.with_episodes_of(new)
            run = run.beginning_with(run.agent)
        return run._replace(best=best)

    def policy(self, name: str, like: AgentState) -> AgentState:
        """Only the agent that is saved as `state` or `best`, with the settings of `like`."""
        saved = self._filled({name: like._replace(hyperparameters=None)})[name]
        return saved._replace(hyperparameters=like.hyperparameters)

    def _filled(self, like: dict[str, Any]) -> dict[str, Any]:
        try:
            return fill(like, migrations.completed(self.arrays, named_arrays(like)))
        except ValueError as error:
            raise InputError(
                f"{self.path} does not fit the run's config.yaml: {error}. "
                "Undo any change to the config or to the environment."
            ) from error

    def set_aside_newer(self, folder: Path) -> None:
        """Move the checkpoints that were passed over for this one out of a resumed run's way."""
        for path in _completed(folder):
            if int(path.name) > int(self.path.name):
                path.rename(Path(tempfile.mkdtemp(prefix="damaged-", dir=folder)) / path.name)


def newest_step(folder: Path) -> int | None:
    return next((int(path.name) for path in _completed(folder)), None)


def save(
    run_folder: RunFolder,
    run: RunState,
    record: Record,
    samples: Mapping[str, np.ndarray],
    replay: str | None = None,
) -> None:
    """Add a checkpoint, which appears whole or not at all, and drop all but the newest two.

    It is read back before it takes its name, and so before any older one goes. `replay` names
    the folder in which its replay buffer has been staged.
    """
    if run_folder.metrics.exists():  # No checkpoint may be ahead of its metrics.
        with writing(run_folder.metrics):
            sync(run_folder.metrics)
    folder = run_folder.checkpoints
    target, partial, unwanted = folder / str(record.steps), folder / ".partial", folder / ".old"
    with writing(target), contextlib.ExitStack() as on_failure:
        folder.mkdir(exist_ok=True)
        for leftover in (partial, unwanted):
            shutil.rmtree(leftover, ignore_errors=True)
        on_failure.callback(shutil.rmtree, partial, ignore_errors=True)
        partial.mkdir()
        if replay:
            (folder / replay).rename(partial / REPLAY)
        for name, data in _files(run, record, samples).items():
            (partial / name).write_bytes(data)
            if (partial / name).read_bytes() != data:
                raise OSError(f"{name} could not be read back as it was written")
        sync(partial / _ARRAYS, partial / _RECORD, partial)
        if target.exists():  # An evaluation has been played since it was written.
            target.rename(unwanted)
        partial.rename(target)
        sync(folder)
    shutil.rmtree(unwanted, ignore_errors=True)
    for old in _completed(folder)[_KEPT:]:
        shutil.rmtree(old.rename(unwanted))


def drop_older_buffers(folder: Path) -> None:
    """Delete every replay buffer but the newest checkpoint's, with any that a kill left staged.

    This waits for the next save or the run's end, as a sweep may have to go back one checkpoint.
    """
    older = [path / REPLAY for path in _completed(folder)[1:]]
    for path in (*older, *folder.glob(f"{STAGED_REPLAY}*")):
        shutil.rmtree(path, ignore_errors=True)


def load_latest(
    folder: Path, wanted: Callable[[Checkpoint], bool] = lambda _: True
) -> Checkpoint | None:
    """The newest checkpoint that is intact, or None if none was ever written.

    One that is not `wanted` is passed over, unless no older one is left.
    """
    damage, found = [], None
    for path in (paths := _completed(folder)):
        try:
            found = _read(path)
        except Exception as error:  # NumPy, zipfile and TensorStore raise many kinds.
            damage.append(f"the checkpoint {path} is damaged ({describe(error)[:120]})")
        else:
            if wanted(found):
                break
    if found:
        for message in damage:
            _log.warning("%s; using %s", message, found.path)
        return found
    if paths != _completed(folder):  # A run that is still going has replaced them.
        return load_latest(folder, wanted)
    if damage:
        raise InputError(f"{damage[0]}, and no other is whole. Restore a copy, or start a new run.")
    return None


def to_resume(
    folder: RunFolder, wanted: Callable[[Checkpoint], bool] = lambda _: True
) -> Checkpoint | None:
    """The one from which a run goes on, or None if it has yet to begin."""
    checkpoint = load_latest(folder.checkpoints, wanted)
    if checkpoint is None and folder.metrics.exists():
        raise InputError(
            f"{folder.checkpoints} holds no checkpoint. Restore it, or repeat the run "
            f"elsewhere with --config={folder.config}."
        )
    return checkpoint


def _saved_part(run: RunState) -> dict[str, Any]:
    """Its fields by the names under which they are saved."""
    fields = {name: tree for name, tree in run._asdict().items() if name not in _NOT_SAVED}
    agents = {"state": fields.pop("agent"), "best": run.best}
    return fields | {name: each._replace(hyperparameters=None) for name, each in agents.items()}


def _completed(folder: Path) -> list[Path]:
    """The checkpoints whose writing was completed, newest first."""
    paths = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def _files(run: RunState, record: Record, samples: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    archive = npz_bytes({**named_arrays(_saved_part(run)), **samples})
    checksum = _checksum(vars(record), [archive])
    text = json_text({"record": vars(record), "files": [_ARRAYS], "sha256": checksum})
    return {_ARRAYS: archive, _RECORD: text.encode()}


def _read(path: Path) -> Checkpoint:
    saved = json.loads((path / _RECORD).read_bytes())
    record, files = saved["record"], saved["files"]
    for name in (name for name in files if not (path / name).is_file()):
        raise ValueError(f"{name} is missing")
    if _checksum(record, ((path / name).read_bytes() for name in files)) != saved["sha256"]:
        raise ValueError("its checksum does not match")
    arrays = read_npz(path / _ARRAYS) if _ARRAYS in files else migrations.read_orbax_arrays(path)
    record, arrays = migrations.migrated(record, arrays)
    return Checkpoint(path, arrays, Record(**record))


def _checksum(record: dict[str, Any], contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for data in contents:
        digest.update(data)
    return digest.hexdigest()
