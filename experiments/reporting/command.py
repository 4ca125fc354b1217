"""`report`: compare runs on one page."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import matplotlib

from ...configs import user_path
from ...envs import InputError
from ..runs.files import write_atomically, write_json
from . import plots
from .measures import measure
from .options import FIELDS
from .page import render
from .populations import with_winners
from .runs import by_environment, read_runs

_NUMBERS, _FORMATS = "report.json", ("pdf", "png")


class ReportResult(NamedTuple):
    page: Path
    figures: Path
    """The folder of the figures and of report.json."""
    report: dict[str, Any]
    """What report.json holds."""


def report(
    *folders: str | Path,
    out: str | Path = "report.html",
    metric: Literal["episode_return", "eval_return"] = "episode_return",
    threshold: float | None = None,
) -> ReportResult:
    """Compare runs, sweeps, or folders of them, as `shoal report` does. They are only read.

    Raises:
        InputError: A folder holds no run, or `out` is a file that is not a report.
    """
    if not folders:
        raise InputError("give the folders to compare, as in: shoal report runs/a runs/b")
    page = user_path(FIELDS["out"].parse("out", out))
    metric = FIELDS["metric"].parse("metric", metric)
    threshold = None if threshold is None else FIELDS["threshold"].parse("threshold", threshold)
    _require_replaceable(page)
    runs, populations = with_winners(read_runs(folders, metric))
    measured = {name: measure(configs, threshold) for name, configs in by_environment(runs).items()}
    for population in populations:
        measured[population["environment"]].setdefault("populations", []).append(population)
    if not any("threshold" in each for each in measured.values()):
        raise InputError(f"none of these runs has logged an {metric}. Train them further.")
    numbers = {"metric": metric, "environments": measured}
    beside = page.with_name(f"{page.stem}-figures")
    try:
        beside.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make {beside}: {error.strerror}. Choose another --out."
        ) from error

    with matplotlib.rc_context(plots.STYLE):
        y_label = "evaluation return" if metric == "eval_return" else "return"
        figures = {name: plots.figures(each, y_label) for name, each in measured.items()}
        write_atomically(page, render(numbers, figures))
        stems = [re.sub(r"[^\w-]+", "_", name)[:100] for name in figures]
        for index, (stem, drawn) in enumerate(zip(stems, figures.values(), strict=True)):
            stem += f"-{index}" * (stems.count(stem) > 1)
            for name, figure in drawn.items():
                for suffix in _FORMATS:
                    figure.savefig(beside / f"{stem}-{name}.{suffix}", dpi=200)
    write_json(beside / _NUMBERS, numbers)
    return ReportResult(page, beside, numbers)


def _require_replaceable(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"out must name an .html file, such as report.html, not {str(page)!r}.")
    if page.exists():
        with page.open(errors="replace") as file:
            if "<title>Shoal report</title>" not in file.read(1000):
                raise InputError(f"{page} exists, and is not a report. Choose another --out.")
