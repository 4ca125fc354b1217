"""Writing files so that a crash leaves the old contents or the new, and reading them back."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...envs import InputError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this file in an error, as a write that finds the disk full names none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def sync(*paths: Path) -> None:
    """Force files, or folders' lists of names, to the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def staged_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def stage(path: Path, data: str | bytes) -> Path:
    """Put the new contents of a file on the disk, beside it and under another name."""
    staged = staged_path(path)
    with writing(path), contextlib.ExitStack() as on_failure:
        on_failure.callback(staged.unlink, missing_ok=True)
        # A file's name need not be valid Unicode, and some files quote one.
        staged.write_bytes(
            data.encode(errors="backslashreplace") if isinstance(data, str) else data
        )
        sync(staged)
        on_failure.pop_all()
    return staged


def write_atomically(path: Path, data: str | bytes) -> None:
    stage(path, data).replace(path)


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json_text(value))


@contextlib.contextmanager
def reading_json(
    path: Path, advice: str = "Restore it from a copy.", newest_format: int | None = None
) -> Iterator[Any]:
    """Gives what the file holds. Within, an entry that is missing or wrong counts as damage."""
    try:
        stored = json.loads(path.read_bytes())
        if newest_format is None or stored["format"] <= newest_format:
            yield stored
            return
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged. {advice}") from error
    raise InputError(
        f"{path.parent} has format {stored['format']}, and this Shoal reads up to "
        f"{newest_format}. Upgrade Shoal."
    )
