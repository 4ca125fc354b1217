"""`scale`: run the trials, and write what they show."""

import contextlib
import logging
import time
from pathlib import Path
from typing import Any, NamedTuple

from ...envs import InputError, RunError
from ...launch import Stopped
from ..experiment import Experiment
from ..runs.files import write_atomically, write_json
from ..runs.folder import RunFolder
from ..training.interruption import StopRequest
from ..training.parent import resolve_run
from .measuring.campaign import Campaign
from .measuring.machine import Machine
from .options import FIELDS, Options
from .page import render
from .report import make_report
from .to_score import Asked

_RESERVED_SECONDS = 5  # To start Python, and to draw the page.
DATA, PAGE = "scale.json", "scale.html"
_log = logging.getLogger("shoal")


class ScaleResult(NamedTuple):
    """What `scale` returns."""

    folder: Path
    report: dict[str, Any]
    """What scale.json holds."""


def scale(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    preset: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> ScaleResult:
    """Measure and forecast how a config scales, as `shoal scale` does.

    It takes `train`'s settings, and its own flags by their names:
    `scale(agent="trpo", env="Hopper-v5", budget="60s", latency="50us")`.

    Ctrl-C and SIGTERM end the trials, write what they showed, and then have their usual effect.

    Raises:
        InputError: A setting or file is wrong, or the budget is too short for one trial.
        RunError: The config fails to train.
    """
    began = time.monotonic()
    options = Options.parse({name: settings.pop(name, None) for name in FIELDS})
    experiment = Experiment.build(resolve_run(settings, config, preset))
    machine, deadline = Machine.detect(), began + options.budget - _RESERVED_SECONDS
    folder = RunFolder.first_free(experiment.config, "scale-") if out is None else RunFolder(out)
    with StopRequest(pass_on=True) as stop, folder.locked(), contextlib.ExitStack() as after:
        after.callback(folder.release)
        if taken := [name for name in (DATA, PAGE) if (folder.path / name).exists()]:
            raise InputError(
                f"scale would overwrite {folder.path / taken[0]}. Choose another --out."
            )
        if (load := machine.others_load()) > 0.5:
            _log.warning("other work is using %.1f core(s), and will distort the trials", load)
        try:
            found = Campaign(experiment, machine, deadline, stop, quiet).run(options.repeats)
        except Stopped:
            if stop():
                raise RunError("stopped before the first trial had ended.") from None
            raise InputError(
                f"not one trial ended within {options.budget:g} s. Raise --budget."
            ) from None
        report = make_report(experiment, Asked(settings, config, preset), machine, found, options)
        write_json(folder.path / DATA, report)
        write_atomically(folder.path / PAGE, render(report))
    return ScaleResult(folder.path, report)
