"""What a launch writes to its run folder as it trains, and what it says if it cannot."""

import contextlib
import errno
import importlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...envs import RunError
from ...launch import RunState
from ...launch.rollouts import RETURN
from . import checkpoints, kept_policies
from .arrays import named_arrays
from .curve import draw_curve
from .files import sync, write_atomically, write_json, writing
from .folder import RunFolder
from .location import Location
from .metrics import read_rows
from .metrics_writer import MetricsWriter
from .record import Record, Row
from .samples import Sampler
from .series import read_series

if TYPE_CHECKING:
    from .events import EventsWriter

CANNOT_WRITE = "cannot write "
"""How the message of a failed write begins."""
_LIBRARIES_OF_EXTRAS = ("tensorboardX", "matplotlib.figure", "matplotlib.backends.backend_agg")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class RunWriter:
    def __init__(
        self, folder: RunFolder, title: str, window: int, sampler: Sampler, extras: bool = True
    ) -> None:
        """`title` and `window` are for the learning curve.

        The `extras` are that curve and TensorBoard's events. They hold nothing but the metrics, so
        a sweep can leave them for `write_extras`.
        """
        self.folder, self._title, self._window, self._extras = folder, title, window, extras
        self._sampler, self._metrics, self._events = sampler, None, None

    def import_libraries(self) -> None:
        """Those of the extras take almost a second, which can be spent while XLA compiles."""
        for name in _LIBRARIES_OF_EXTRAS if self._extras else ():
            importlib.import_module(name)

    def begin(self, record: Record) -> None:
        """A checkpoint must be there first, as a folder with only metrics is taken for damaged."""
        self._metrics = self.folder.despite_moves(lambda: MetricsWriter(self.folder, record))
        kept_policies.drop_beyond(self.folder.policies, record.steps)
        if self._extras or self.folder.tensorboard.exists():  # Events must have no gap.
            self._events = self.folder.despite_moves(lambda: self._open_events(record))

    def write(self, rows: Sequence[Row]) -> None:
        assert self._metrics is not None
        self._metrics.write(rows)
        if self._events:
            self._events.write(rows)

    def save(self, run: RunState, record: Record, replay: str | None = None) -> None:
        """`replay` is the name under which its buffer has been staged."""
        samples = self._sampler.arrays("state", run.agent) | self._sampler.arrays("best", run.best)

        def write() -> None:
            if self._metrics:  # No checkpoint may be ahead of its metrics.
                with writing(self.folder.metrics):
                    sync(self.folder.metrics)
            checkpoints.save(self.folder.checkpoints, run, record, samples, replay)

        self.folder.despite_moves(write)

    def keep_policy(self, run: RunState, multiple: int, step: int) -> None:
        arrays = named_arrays({"state": run.agent.for_acting()._replace(hyperparameters=None)})
        arrays |= self._sampler.arrays("state", run.agent)
        self.folder.despite_moves(
            lambda: kept_policies.save(self.folder.policies, multiple, step, arrays)
        )

    def write_outcome(self, summary: dict[str, Any], failure: Exception | None) -> None:
        def write() -> None:
            if failure:
                write_atomically(self.folder.error, "".join(traceback.format_exception(failure)))
            write_json(self.folder.summary, summary)
            self.folder.finish_request.unlink(missing_ok=True)
            checkpoints.drop_older_buffers(self.folder.checkpoints)

        self.folder.despite_moves(write)

    def average(self, steps: int) -> float | None:
        """The mean of the logged return over the first `steps`."""
        logged = self.folder.despite_moves(lambda: read_series(self.folder.metrics, [RETURN]))
        return logged[RETURN].average(steps)

    def draw_curve(self) -> None:
        if self._extras:
            self.folder.despite_moves(lambda: draw_curve(self.folder, self._title, self._window))

    def write_extras(self) -> None:
        """For a run that has ended, write those that are missing."""
        if not self.folder.tensorboard.exists():
            self._open_events(Record()).close()
        if not self.folder.curve.exists():
            self.draw_curve()

    def close(self) -> None:
        for file in filter(None, (self._metrics, self._events)):
            with contextlib.suppress(OSError):  # `write` has reported it.
                file.close()

    def _open_events(self, record: Record) -> "EventsWriter":
        """If the run has had no events so far, they begin with its earlier rows."""
        from .events import EventsWriter

        first_step = record.steps + (not record.awaiting_evaluation)
        if self.folder.tensorboard.exists():
            return EventsWriter(self.folder, first_step, record.updates)
        events = EventsWriter(self.folder, 0, record.updates)
        events.write(read_rows(self.folder.metrics))
        return events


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
