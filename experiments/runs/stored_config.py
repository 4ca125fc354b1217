"""A run's config.yaml, and the copy by which an edit or a truncation is noticed."""

import contextlib
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...configs import RunConfig, read_saved, read_settings
from ...envs import InputError
from .files import stage, staged_path, write_atomically
from .migrations import require_whole_config

BACKUP = "config.backup.yaml"
_MOST_NAMED = 8


def write_config(path: Path, text: str | bytes) -> None:
    """Wherever a kill falls, the config equals the backup or the backup's staged contents."""
    backup = path.with_name(BACKUP)
    if _same_bytes(path, staged_path(backup)):
        staged_path(backup).replace(backup)
    staged = stage(backup, text)
    write_atomically(path, text)
    staged.replace(backup)


def replace_config(path: Path, text: str) -> Callable[[], None]:
    """Returns what undoes that."""
    before, had_backup = path.read_bytes(), as_trained(path) != path
    write_config(path, text)

    def undo() -> None:
        write_config(path, before)
        if not had_backup:
            path.with_name(BACKUP).unlink()

    return undo


def as_trained(path: Path) -> Path:
    """The file that is sure to say what the run was trained with, if there is one."""
    return backup if (backup := path.with_name(BACKUP)).is_file() else path


def read_config(path: Path) -> RunConfig:
    """Raises `InputError` if the file no longer says what the run was trained with."""
    backup = path.with_name(BACKUP)
    if not (_same_bytes(path, backup) or _same_bytes(path, staged_path(backup))):
        _require_unchanged(path, backup) if backup.is_file() else require_whole_config(path)
    return read_saved(path)


def _require_unchanged(path: Path, backup: Path) -> None:
    """The same settings may have been saved in another way, with comments for instance."""
    before = read_settings(backup)
    try:
        changes = _differences(read_settings(path), before)
    except InputError as error:
        changes = [f"it cannot be read ({str(error).removeprefix(f'{path}: ')})"]
    if changes:
        more = [f"and {len(changes) - _MOST_NAMED} more"] * (len(changes) > _MOST_NAMED)
        raise InputError(
            f"{path} does not fit its run, as it was edited or cut short: "
            f"{'; '.join(changes[:_MOST_NAMED] + more)}. Restore it with "
            f"`cp -- {shlex.quote(str(backup))} {shlex.quote(str(path))}`, and give changes as "
            f"flags. To keep an edit, such as a module's new name, delete {BACKUP}."
        )


def _differences(now: dict[str, Any], before: dict[str, Any]) -> list[str]:
    changed = [
        f"{key} is {now[key]}, and was {before.get(key, 'not set')}"
        for key in now
        if key not in before or now[key] != before[key]
    ]
    return changed + [
        f"{key} is missing, and was {before[key]}" for key in before if key not in now
    ]


def _same_bytes(path: Path, other: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return path.read_bytes() == other.read_bytes()
    return False
