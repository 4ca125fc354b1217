"""What a launch writes to its run folder as it trains, and what it says if it cannot."""

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...envs import RunError
from ...launch.schedules import Snapshot
from . import checkpoints
from .curve import draw_curve
from .files import write_atomically, write_json
from .folder import RunFolder
from .location import Location
from .record import Record, Row

CANNOT_WRITE = "cannot write "
"""How the message of a failed write begins."""
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class RunWriter:
    def __init__(self, folder: RunFolder, title: str, window: int) -> None:
        """`title` and `window` are for the learning curve."""
        self.folder, self._title, self._window = folder, title, window
        self._metrics = None

    def begin(self, record: Record) -> None:
        """A checkpoint must be there first, as a folder with only metrics is taken for damaged."""
        from .metrics_writer import MetricsWriter  # Late, as it takes a while to import.

        self._metrics = self.folder.despite_moves(lambda: MetricsWriter(self.folder, record))

    def write(self, rows: Sequence[Row]) -> None:
        assert self._metrics is not None
        self._metrics.write(rows)

    def save(self, snapshot: Snapshot, record: Record) -> None:
        if self._metrics:
            self._metrics.sync()
        self.folder.despite_moves(
            lambda: checkpoints.save(self.folder.checkpoints, snapshot, record)
        )

    def conclude(self, summary: dict[str, Any], failure: Exception | None) -> None:
        def write_all() -> None:
            if failure:
                write_atomically(self.folder.error, "".join(traceback.format_exception(failure)))
            draw_curve(self.folder, self._title, self._window)
            write_json(self.folder.summary, summary)

        self.folder.despite_moves(write_all)

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()


def as_failed_write(error: BaseException | None) -> OSError | None:
    """The error of the file system that this is, or that it explains."""
    if isinstance(error, RunError) and str(error).startswith(CANNOT_WRITE):
        error = error.__cause__
    if isinstance(error, OSError) and (error.filename or error.errno in _NO_SPACE):
        return error
    return None


@contextlib.contextmanager
def explaining_failed_writes(
    folder: Location, command: str, what_is_saved: Callable[[], str | None]
) -> Iterator[None]:
    """Turn a full disk, or the like, into one message that says how to go on.

    `what_is_saved` gives a sentence, or None if there is nothing to resume.
    """
    try:
        yield
    except OSError as error:
        if not as_failed_write(error):
            raise
        try:
            saved, resume = what_is_saved(), f"shoal {command} --resume={folder.quoted}"
        except OSError:
            advice = f"If a copy of it is left, go on with: shoal {command} --resume=THAT_FOLDER"
        else:
            fix = "Free some space" if error.errno in _NO_SPACE else "Mend that"
            then = f"go on with: {resume}" if saved else "run the command again."
            advice = f"{saved or 'Nothing has been saved.'} {fix}, and then {then}"
        path = error.filename or "the folder"
        raise RunError(f"{CANNOT_WRITE}{path}: {error.strerror}. {advice}") from error


def explaining_failed_run_writes(folder: RunFolder) -> contextlib.AbstractContextManager[None]:
    def what_is_saved() -> str | None:
        if not folder.config.exists():
            return None
        return f"The last saved step is {checkpoints.newest_step(folder.checkpoints) or 0:,}."

    return explaining_failed_writes(folder, "train", what_is_saved)
