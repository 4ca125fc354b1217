"""A sweep's outcome, for the terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .folder import SweepFolder
from .results import SweepResult, as_text

_SCORES = ("score", "deviation", "average")
_SHOWN = 20


def print_outcome(result: SweepResult) -> None:
    folder = SweepFolder(result.folder)
    path = folder.quoted
    if result.ranking:
        _print_ranking(result)
    finished, failed = result.having("finished"), result.having("failed")
    print(
        f"{finished:,} of {len(result.trials):,} trials finished; {folder.results} lists them all."
    )
    if failed:
        print(f"{failed:,} failed; see error.txt in their folders.")
    if finished + failed < len(result.trials):
        print(f"Go on with: shoal sweep --resume={path}")
    if result.best:
        print(f"The best config is {folder.best}. Compare them with: shoal report {path}")


def _print_ranking(result: SweepResult) -> None:
    table, rows = Table(box=None, pad_edge=False), result.ranking[:_SHOWN]
    names = [name for name in rows[0] if name != "config"]
    for name in names:
        table.add_column(Text(name), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(_shown(name, row[name])) for name in names))
    Console(width=1000).print(table)
    if len(result.ranking) > _SHOWN:
        print(f"... and {len(result.ranking) - _SHOWN:,} more configs.")


def _shown(name: str, value: Any) -> str:
    if name in (*_SCORES, "best_trial") and value is None:
        return "-"
    return f"{value:,.5g}" if name in _SCORES else as_text(value)
