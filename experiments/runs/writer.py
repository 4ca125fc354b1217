"""What a launch logs in its run folder as it trains, and what it says if it cannot."""

import contextlib
import errno
import importlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...envs import RunError
from ...launch.rollouts import RETURN
from . import checkpoints, kept_policies
from .curve import draw_curve
from .files import write_atomically, write_json
from .folder import RunFolder
from .location import Location
from .metrics import MetricsWriter
from .record import Record, Row
from .series import read_series

if TYPE_CHECKING:
    from .events import EventsWriter

CANNOT_WRITE = "cannot write "
"""How the message of a failed write begins."""
_LIBRARIES_OF_EXTRAS = ("tensorboardX", "matplotlib.figure", "matplotlib.backends.backend_agg")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class RunWriter:
    """A run's rows, its learning curve and its summary."""

    def __init__(self, folder: RunFolder, title: str, window: int, extras: bool = True) -> None:
        """`title` and `window` are for the learning curve.

        The `extras` are that curve and TensorBoard's events. They hold nothing but the metrics, so
        a sweep can leave them for `write_extras`.
        """
        self._folder, self._title, self._window, self._extras = folder, title, window, extras
        self._files: list[MetricsWriter | EventsWriter] = []

    def import_libraries(self) -> None:
        """Those of the extras take almost a second, which can be spent while XLA compiles."""
        for name in _LIBRARIES_OF_EXTRAS if self._extras else ():
            importlib.import_module(name)

    def begin(self, record: Record) -> None:
        """A checkpoint must be there first, as a folder with only metrics is taken for damaged."""
        self._files.append(self._folder.despite_moves(MetricsWriter, record))
        kept_policies.drop_beyond(self._folder.policies, record.steps)
        if self._extras or self._folder.tensorboard.exists():  # Events must have no gap.
            self._files.append(self._open_events(record))

    def write(self, rows: Sequence[Row]) -> None:
        for file in self._files:
            file.write(rows)

    def write_outcome(self, summary: dict[str, Any], failure: Exception | None) -> None:
        def write(folder: RunFolder) -> None:
            if failure:
                write_atomically(folder.error, "".join(traceback.format_exception(failure)))
            write_json(folder.summary, summary)
            folder.finish_request.unlink(missing_ok=True)
            checkpoints.drop_older_buffers(folder.checkpoints)

        self._folder.despite_moves(write)

    def average(self, steps: int) -> float | None:
        """The mean of the logged return over the first `steps`."""
        logged = self._folder.despite_moves(lambda folder: read_series(folder.metrics, [RETURN]))
        return logged[RETURN].average(steps)

    def draw_curve(self) -> None:
        if self._extras:
            self._folder.despite_moves(draw_curve, self._title, self._window)

    def write_extras(self) -> None:
        """For a run that has ended, write those that are missing."""
        if not self._folder.tensorboard.exists():
            self._open_events(Record()).close()
        if not self._folder.curve.exists():
            self.draw_curve()

    def close(self) -> None:
        for file in self._files:
            with contextlib.suppress(OSError):  # `write` has reported it.
                file.close()

    def _open_events(self, record: Record) -> "EventsWriter":
        from .events import EventsWriter

        return self._folder.despite_moves(EventsWriter, record)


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
