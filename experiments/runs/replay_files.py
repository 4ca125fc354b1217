"""A checkpoint's replay buffer: replay/FIRST-END.npz holds environments FIRST to END - 1.

Each rank writes and reads the files of its own environments. They are written beside the
checkpoints, and the first rank then moves them into the new checkpoint.
"""

import contextlib
import functools
import logging
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...envs import InputError, describe
from ...launch.cluster import Group
from ...launch.replay import BufferPart, ReadParts
from .arrays import read_npz
from .checkpoints import REPLAY, STAGED_REPLAY, drop_older_buffers
from .files import sync, writing
from .folder import RunFolder
from .migrations import migrated_replay

_log = logging.getLogger("shoal")


class SavedReplay(NamedTuple):
    """Every rank has one of these, and makes the same calls."""

    folder: RunFolder
    num_envs: int
    group: Group
    saving: bool
    """If this is off, a buffer that was saved earlier is still restored."""

    def require_shared_folder(self) -> None:
        if self.saving and self.group.size > 1 and not self.group.all_see(str(self.folder.path)):
            raise InputError(
                f"the ranks do not all see {self.folder.path}, where each saves its part of the "
                "replay buffer. Use a shared folder for --out, or --replay.save=false."
            )

    def stage(self, read: ReadParts) -> str:
        """Write this rank's parts, and wait until every rank's are on the disk.

        Returns the name of their folder. It is a new name each time, as a network file system may
        go on taking an old name for the folder that last had it.
        """
        folder, files = self.folder.checkpoints, []
        if self.group.rank == 0:
            drop_older_buffers(folder)
        staged = folder / self.group.announce(f"{STAGED_REPLAY}{uuid.uuid4().hex}")
        with writing(staged), contextlib.ExitStack() as on_failure:
            for path in (folder, staged):
                path.mkdir(exist_ok=True)
            on_failure.callback(shutil.rmtree, staged, ignore_errors=True)
            for envs, arrays in read(range(self.num_envs)):
                files.append(staged / f"{envs.start}-{envs.stop}.npz")
                np.savez(files[-1], allow_pickle=False, **arrays)
            sync(*files, staged)
            on_failure.pop_all()
        self.group.meet()
        return staged.name

    def reader(self, checkpoint: Path, episodes_go_on: bool) -> ReadParts | None:
        """Reads a checkpoint's buffer. None, on every rank, unless all find their parts whole."""
        group, each, problem = self.group, self.num_envs // self.group.size, None
        try:
            _verify(checkpoint / REPLAY, range(group.rank * each, (group.rank + 1) * each))
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            problem = str(error) if type(error) is ValueError else describe(error)[:120]
        if not (problems := list(filter(None, group.exchange(problem)))):
            return functools.partial(_read, checkpoint / REPLAY, episodes_go_on)
        _log.warning(
            "the replay buffer of %s cannot be restored (%s), so it will be filled again",
            *(checkpoint, problems[0]),
        )
        return None


def require_space(folder: Path, size: int) -> None:
    """For buffers of this total size. Each is written before its last copy is deleted."""
    if not (needed := 2 * size):
        return
    present = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(present).free):
        raise InputError(
            f"saving the replay buffer needs about {needed / 1e9:,.1f} GB, for a new copy beside "
            f"the last, and the disk of {present.absolute()} has {free / 1e9:,.1f} GB free. Lower "
            "--agent.replay_size, use another --out, or turn saving off with --replay.save=false."
        )


def _files(folder: Path, envs: range) -> Iterator[tuple[range, Path]]:
    for file in folder.glob("[0-9]*-[0-9]*.npz"):
        held = range(*map(int, file.stem.split("-")))
        if held.start < envs.stop and envs.start < held.stop:
            yield held, file


def _verify(folder: Path, envs: range) -> None:
    if not folder.is_dir():
        raise ValueError("it was not saved")
    missing = set(envs)
    for held, file in _files(folder, envs):
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():
                raise ValueError(f"the checksum of {file.name} does not match")
        missing -= set(held)
    if missing:
        raise ValueError(f"no file holds environment {min(missing)}")


def _read(folder: Path, episodes_go_on: bool, envs: range) -> Iterator[BufferPart]:
    for held, file in _files(folder, envs):
        arrays = migrated_replay(read_npz(file))
        if not episodes_go_on:
            arrays["continues"] = np.zeros(len(held), bool)
        yield BufferPart(held, arrays)
