"""A report as HTML."""

from typing import Any

from matplotlib.figure import Figure

from . import html
from .estimates import RESAMPLES
from .html import Table, tagged
from .measures import CURVES
from .runs import show

_MOST_ROWS, _FEW_SEEDS = 100, 5
_METHOD = (
    "Runs that differ only in the seed are one config. Each estimate is the interquartile mean "
    "(IQM) over its seeds, which drops the best and the worst quarter, with a 95% interval from "
    f"{RESAMPLES:,} bootstrap resamples of the seeds. A run that failed or is unfinished counts "
    "with the last return that it logged."
)
_METRICS = {
    "episode_return": "The return is the mean of the last 100 training episodes (20 on Atari).",
    "eval_return": "The return is that of the evaluations made in training.",
}


def render(report: dict[str, Any], figures: dict[str, dict[str, Figure]]) -> str:
    parts = [tagged("p", f"{_METHOD} {_METRICS[report['metric']]}")]
    for name, measured in report["environments"].items():
        parts += [tagged("h2", name), *_section(measured, figures[name])]
    return html.page("Shoal report", parts)


def _section(measured: dict[str, Any], figures: dict[str, Figure]) -> list[str]:
    configs = measured["configs"]
    runs = sum(len(config["folders"]) for config in configs)
    parts = [tagged("p", f"{runs:,} run(s) of {len(configs):,} config(s). {_cautions(configs)}")]
    if not figures:
        return [*parts, tagged("p", "None has logged a return.")]
    best = f" The best {CURVES} configs are drawn." if len(configs) > CURVES else ""
    clock = "Without start-up and compilation. Trials that were vmapped together share one clock."
    parts += [tagged("h3", "Return against steps"), tagged("p", best), html.svg(figures["steps"])]
    parts += [tagged("h3", "Return against wall time"), tagged("p", clock)]
    parts += [html.svg(figures["seconds"]), tagged("h3", "Final return")]
    parts += [
        tagged("p", "The IQM, its interval, and a dot for each seed."),
        html.svg(figures["final"]),
    ]
    parts += [html.table(_scores(measured), "h3"), tagged("p", _legend(measured))]
    if "sensitivity" in figures:
        about = "Each setting alone, over all values of the others. Dots are runs. An effect is "
        about += "the gap between the best value's IQM and the worst's. "
        about += "Settings that change together cannot be told apart here."
        parts += [html.table(_sensitivity(measured), "h3"), tagged("p", about)]
        parts.append(html.svg(figures["sensitivity"]))
    for number, population in enumerate(measured.get("populations", []), 1):
        parts += _population(population, figures[f"schedule-{number}"])
    if measured["differing"]:
        parts.append(html.table(_settings(measured), "h3"))
    return parts


def _population(population: dict[str, Any], schedule: Figure) -> list[str]:
    stages, winner = population["lineage"], population["winner"]
    about = (
        f"Of its {len(population['members']):,} member(s), {winner} ended best. Above, the "
        "population counts as one run: the winner, along its lineage. Each line here is the "
        "settings under which a member's final policy was trained."
    )
    header = ["From step", "In", *stages[-1]["settings"]]
    rows = [
        [f"{stage['step']:,}", stage["trial"], *map(show, stage["settings"].values())]
        for stage in stages
    ]
    return [
        tagged("h3", f"Population-based training in {population['folder']}"),
        tagged("p", about),
        html.svg(schedule),
        html.table(Table("The winner's lineage", header, rows), "h4"),
    ]


def _cautions(configs: list[Any]) -> str:
    cautions = []
    if any(len(config["folders"]) < _FEW_SEEDS for config in configs):
        cautions.append(f"With fewer than {_FEW_SEEDS} seeds, an interval is too narrow to trust.")
    if any(config["repeated"] for config in configs):
        cautions.append("Some runs repeat a seed, and so are not independent.")
    if len(configs) > 3:
        cautions.append("The best of many is partly luck: run it again on new seeds to publish it.")
    if len(configs) > _MOST_ROWS:
        cautions.append(f"Tables have the best {_MOST_ROWS}; report.json has them all.")
    return " ".join(cautions)


def _scores(measured: dict[str, Any]) -> Table:
    header = ["#", "Config", "Seeds", "Final", "Reached", "Steps", "Seconds"]
    header += ["Average", "Largest fall", "Spread"]
    rows = []
    for place, config in enumerate(measured["configs"][:_MOST_ROWS], 1):
        notes = [
            f"{config[kind]} {kind}"
            for kind in ("failed", "unfinished", "unscored")
            if config[kind]
        ]
        seeds = f"{len(config['folders'])}" + (f" ({', '.join(notes)})" if notes else "")
        cells = ["-"] * 7
        if "final" in config:
            cells = [_interval(config["final"]), f"{config['reached']}/{len(config['finals'])}"]
            cells += [_number(config["steps_to"]), _number(config["seconds_to"])]
            cells += [_interval(config["average"]), _number(config["largest_fall"])]
            cells.append(_number(config["seed_spread"]))
        rows.append([str(place), config["label"], seeds, *cells])
    return Table("Time to a threshold, sample efficiency and stability", header, rows)


def _legend(measured: dict[str, Any]) -> str:
    origin = " (90% of the best config's gain; --threshold sets another)"
    return (
        f"Reached: the seeds whose return came to {measured['threshold']:,g}"
        f"{'' if measured['threshold_given'] else origin}. Steps and Seconds: the median time to "
        "that, given only if over half did. Average: the mean return over the first "
        f"{measured['budget']:,} steps, which is higher for what learns from fewer. Largest fall: "
        "from a run's highest return so far to a later one. Spread: the interquartile range of "
        "the seeds' final returns."
    )


def _sensitivity(measured: dict[str, Any]) -> Table:
    def span(level: dict[str, Any]) -> str:
        return " to ".join(dict.fromkeys(show(level[end]) for end in ("from", "to")))

    rows = []
    for setting in measured["sensitivity"]:
        rows.append([setting["title"]])
        for name, effect in setting["effect"].items():
            best = max(setting["levels"], key=lambda level, name=name: level[name]["value"])
            rows[-1] += [_number(effect), span(best) if effect else "-"]
    header = ["Setting", "Effect on the final return", "Best at", "On the average", "Best at"]
    return Table("Sensitivity, the largest first", header, rows)


def _settings(measured: dict[str, Any]) -> Table:
    keys, configs = measured["differing"], measured["configs"][:_MOST_ROWS]
    grid = [["#", *keys]]
    for place, config in enumerate(configs, 1):
        grid.append([str(place), *(show(config["settings"].get(key)) for key in keys)])
    if len(keys) > len(configs):
        grid = [list(column) for column in zip(*grid, strict=True)]
    return Table("The settings that differ", grid[0], grid[1:])


def _interval(estimate: dict[str, Any]) -> str:
    ends = f" [{_number(estimate['low'])},\u00a0{_number(estimate['high'])}]"
    return _number(estimate["value"]) + ("" if estimate["low"] is None else ends)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
