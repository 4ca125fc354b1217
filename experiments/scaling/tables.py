"""A report's tables, as text for the terminal and the page alike."""

from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(report: dict[str, Any]) -> list[Table]:
    found = [_trials(report)]
    if forecast := report["forecast"]:
        found += [_forecast(forecast), _checks(forecast), _to_score(forecast, report["to_score"])]
    skipped = [[label(trial), trial["why"]] for trial in report["skipped"]]
    return [table for table in (*found, Table("Not run", ["Trial", "Why"], skipped)) if table.rows]


def label(trial: dict[str, Any]) -> str:
    cores = f"{trial['cores']} core{'s' * (trial['cores'] > 1)}"
    copies = ", a separate run on each:" * (trial["kind"] == "copies")
    return f"{cores}{copies} {trial['flags']}".strip()


def print_report(report: dict[str, Any]) -> None:
    console = Console(highlight=False)
    console.print(Text(f"On {report['machine']['description']}.\n"))
    for table in tables(report):
        grid = Grid(title=table.title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        for name in table.header:
            grid.add_column(name, overflow="fold")
        for row in table.rows:
            grid.add_row(*map(Text, row))
        console.print(grid)
    for sentence in report["advice"]:
        # A command is left in one line, to be copied.
        console.print(Text(sentence + "\n"), soft_wrap="shoal train" in sentence)


def _trials(report: dict[str, Any]) -> Table:
    def row(trial: dict[str, Any]) -> list[str]:
        # The other trials are set against the base, so its own corrected repeats are all equal.
        repeats = trial["as_timed" if trial["kind"] == "base" else "repeats"]
        phase, share = next(iter(trial["shares"].items()))
        spread = f"\u00b1{(max(repeats) - min(repeats)) / 2 / trial['steps_per_second']:.0%}"
        runs = f"{len(repeats)}, {spread}" if len(repeats) > 1 else "1"
        speed = f"{trial['steps_per_second']:,.0f}", f"{trial['speedup']:.2f}x"
        return [label(trial), *speed, runs, f"{phase} {share:.0%}"]

    header = ["Trial", "Steps/s", "Speed-up", "Repeats", "Largest phase"]
    return Table("Measured", header, [*map(row, report["trials"])])


def _forecast(forecast: dict[str, Any]) -> Table:
    def cell(curve: dict[str, Any], index: int) -> str:
        middle, low, high = (curve[key][index] for key in ("speedup", "low", "high"))
        digits = int(middle < 10)
        return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"

    curves = forecast["curves"]
    rows = [
        [f"{cores:,}", *(cell(curve, index) for curve in curves.values())]
        for index, cores in enumerate(forecast["cores"])
        if cores > 1
    ]
    rows.append(["Knee", *(str(curve["knee"] or "none") for curve in curves.values())])
    shares = (f"{forecast[key]:.1%}" for key in ("serial_share", "rollouts_only_serial_share"))
    rows.append(["Serial share", *shares, *[""] * (len(curves) - 2)])
    header = ["Cores", *(name.replace("_", " ").capitalize() for name in curves)]
    return Table("Forecast speed-up (and its band): not measured", header, rows)


def _to_score(forecast: dict[str, Any], plan: dict[str, Any]) -> Table:
    curve, alone = forecast["curves"]["time_to_score"], plan["seconds_on_one_core"]
    columns = forecast["cores"], plan["num_envs"], plan["steps"]
    seconds = ([alone / each for each in curve[key]] for key in ("speedup", "high", "low"))
    rows = [
        [*(f"{count:,}" for count in counts), f"{middle:,.1f} ({least:,.1f}-{most:,.1f})"]
        for *counts, middle, least, most in zip(*columns, *seconds, strict=True)
    ]
    header = ["Cores", "env.num_envs", "Steps", "Seconds"]
    return Table("Forecast time to the config's score: not measured", header, rows)


def _checks(forecast: dict[str, Any]) -> Table:
    rows = [
        [
            *(label(check), f"{check['forecast']:.2f}x", f"{check['measured']:.2f}x"),
            *(f"{check['error']:+.0%}", "no" if check["held_out"] else "yes"),
        ]
        for check in forecast["checks"]
    ]
    header = ["Trial", "Forecast", "Measured", "Error", "Seen by the fit"]
    return Table("The forecast against trials", header, rows)
