"""Writing files so that a crash leaves the old contents or the new, never a part."""

import contextlib
import json
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Write = Generator[Sequence[Path], None, None]
"""A write that has yet to be carried out, by `write_together`. Whenever some files or folders have
to be on the disk before it may go on, it yields their paths."""
_SYNCING_THREADS = 32


def write_together(writes: Iterable[Write]) -> None:
    """Carry out many writes in step, so that they wait for the disk together and not in turn.

    If one fails, the others still go on, and its error is raised at the end.
    """
    going: dict[Write, OSError | None] = dict.fromkeys(writes)
    failures = []
    with ThreadPoolExecutor(_SYNCING_THREADS, "shoal-sync") as threads:
        while going:
            waiting = {}
            for write, sync_error in going.items():
                try:
                    waiting[write] = write.throw(sync_error) if sync_error else next(write)
                except StopIteration:
                    pass
                except OSError as error:
                    failures.append(error)
            each = threads.map if len(waiting) > 1 else map
            going = dict(zip(waiting, each(_sync, waiting.values()), strict=True))
    if failures:
        raise failures[0]


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this file in an error, as a write that finds the disk full names none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def staged_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def stage(path: Path, data: str | bytes) -> Path:
    """Put the new contents of a file on the disk, beside it and under another name."""
    write_together([_staging(path, data)])
    return staged_path(path)


def replacing(path: Path, data: str | bytes) -> Write:
    yield from _staging(path, data)
    staged_path(path).replace(path)


def write_atomically(path: Path, data: str | bytes) -> None:
    write_together([replacing(path, data)])


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json_text(value))


def _staging(path: Path, data: str | bytes) -> Write:
    staged = staged_path(path)
    with writing(path), contextlib.ExitStack() as on_failure:
        on_failure.callback(staged.unlink, missing_ok=True)
        # A file's name need not be valid Unicode, and some files quote one.
        staged.write_bytes(
            data.encode(errors="backslashreplace") if isinstance(data, str) else data
        )
        yield [staged]
        on_failure.pop_all()


def _sync(paths: Sequence[Path]) -> OSError | None:
    """Force files, or folders' lists of names, to the disk. Returns the error, if there is one."""
    try:
        for path in paths:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    except OSError as error:
        return error
    return None
