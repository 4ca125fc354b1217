"""A report as HTML."""

from typing import Any

from matplotlib.figure import Figure

from ..ranking.runs import show
from . import html
from .html import Table, tagged
from .measures import CURVES
from .options import Options

_MOST_ROWS = 100
_METHOD = (
    "Runs that differ only in the seed are one config. Each estimate is the interquartile mean "
    "(IQM) over its seeds, which drops the best and the worst quarter, with a 95% Student's t "
    "interval. There is none for one seed, or where all seeds tie. A run that failed or is "
    "unfinished counts with the last value that it logged, and its config is ranked last."
)
_METRICS = {
    "episode_return": "The return is the mean of the last 100 training episodes (20 on Atari).",
    "eval_return": "The return is that of the evaluations made in training.",
}


def render(
    report: dict[str, Any],
    figures: dict[str, dict[str, Figure]],
    figures_across: dict[str, Figure],
    options: Options,
) -> str:
    about = _METRICS.get(
        options.metric, f"The {options.y_label} is what the runs logged as {options.metric}."
    )
    about += " Lower is better." * options.lower_is_better
    about += f" Curves are averaged over {options.smooth:.0%} of their length." * bool(
        options.smooth
    )
    parts = [tagged("p", f"{_METHOD} {about}")]
    if across := report["across_tasks"]:
        parts += [tagged("h2", "Across tasks"), *_across_tasks(across, figures_across)]
    for name, measured in report["environments"].items():
        parts += [tagged("h2", name), *_section(measured, figures[name], options)]
    return html.page("Shoal report", parts)


def _across_tasks(across: dict[str, Any], figures: dict[str, Figure]) -> list[str]:
    if not figures:
        return [
            tagged("p", "No config has a score on every task. --label can give configs one name.")
        ]
    about = (
        "Final scores are scaled so that each task's range runs from 0 to 1. Unless --normalize "
        "gives a range, it is from the worst value that any run logged to the best final one, and "
        "so depends on which runs are here. Every task weighs the same. Intervals need two "
        "seeds on every task."
    )
    if left_out := across["left_out"]:
        about += f" Left out, as they lack some task: {'; '.join(left_out[:_MOST_ROWS])}."
    ranges = [[task, *map(_number, ends)] for task, ends in across["ranges"].items()]
    scores = [[config["label"], _interval(config["normalized"])] for config in across["configs"]]
    parts = [
        tagged("p", about),
        html.table(Table("Ranges", ["Task", "0 is", "1 is"], ranges), "h3"),
    ]
    parts += [
        html.table(Table("Normalised IQM", ["Config", "IQM"], scores), "h3"),
        html.svg(figures["iqm"]),
    ]
    if pairs := [[p["of"], p["over"], _interval(p["probability"])] for p in across["improvements"]]:
        table = Table("Probability of improvement", ["Of", "Over", "Probability"], pairs)
        about = "The chance that a run of one beats a run of the other, on a task chosen at random."
        parts += [html.table(table, "h3"), tagged("p", about), html.svg(figures["improvement"])]
    return parts


def _section(measured: dict[str, Any], figures: dict[str, Figure], options: Options) -> list[str]:
    configs, name = measured["configs"], options.y_label
    heading = name if "/" in name else name[:1].upper() + name[1:]
    runs = sum(len(config["folders"]) for config in configs)
    parts = [tagged("p", f"{runs:,} run(s) of {len(configs):,} config(s). {_cautions(configs)}")]
    if not figures:
        return [*parts, tagged("p", f"None has logged the {name}.")]
    best = f" The best {CURVES} configs are drawn." if len(configs) > CURVES else ""
    clock = "Without start-up and compilation. Trials that were vmapped together share one clock."
    parts += [
        tagged("h3", f"{heading} against steps"),
        tagged("p", best),
        html.svg(figures["steps"]),
    ]
    if references := measured.get("references"):
        parts += _references(references)
    parts += [tagged("h3", f"{heading} against wall time"), tagged("p", clock)]
    parts += [html.svg(figures["seconds"]), tagged("h3", f"Final {name}")]
    parts += [
        tagged("p", "The IQM, its interval, and a dot for each seed."),
        html.svg(figures["final"]),
    ]
    parts += [html.table(_scores(measured), "h3"), tagged("p", _legend(measured, name))]
    if "sensitivity" in figures:
        about = "Each setting alone, over all values of the others. Dots are runs. An effect is "
        about += "the gap between the best value's IQM and the worst's. "
        about += "Settings that change together cannot be told apart here."
        parts += [html.table(_sensitivity(measured, options.sign), "h3"), tagged("p", about)]
        parts.append(html.svg(figures["sensitivity"]))
    for number, population in enumerate(measured.get("populations", []), 1):
        parts += _population(population, figures[f"schedule-{number}"])
    if measured["differing"]:
        parts.append(html.table(_settings(measured), "h3"))
    return parts


def _references(references: list[dict[str, Any]]) -> list[str]:
    about = (
        "The grey lines are Shoal's own reported runs, up to the length of yours. Settings are "
        "annealed over a run's steps, so a run of another length follows another path."
    )
    rows = [
        [each["label"], str(each["seeds"]), f"{each['steps']:,}", _interval(each["final"])]
        for each in references
    ]
    header = ["Reference", "Seeds", "Its steps", "Training return after them"]
    table = Table("Reference runs", header, rows)
    return [html.table(table, "h4"), tagged("p", about)]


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
    if any(config["repeated"] for config in configs):
        cautions.append("Runs that share a seed or a parent count as one in an interval.")
    if len(configs) > 3:
        cautions.append("The best of many is partly luck: run it again on new seeds to publish it.")
    if len(configs) > _MOST_ROWS:
        cautions.append(f"Tables have the best {_MOST_ROWS}; report.json has them all.")
    return " ".join(cautions)


def _scores(measured: dict[str, Any]) -> Table:
    header = ["#", "Config", "Seeds", "Final", "Reached", "Steps", "Seconds"]
    header += ["Average", "Largest fall", "Deviation"]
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
            cells.append(_number(config["deviation"]))
        rows.append([str(place), config["label"], seeds, *cells])
    return Table("Time to a threshold, sample efficiency and stability", header, rows)


def _legend(measured: dict[str, Any], name: str) -> str:
    origin = " (90% of the best config's gain; --threshold sets another)"
    return (
        f"Reached: the seeds whose {name} came to {measured['threshold']:,g}"
        f"{'' if measured['threshold_given'] else origin}. Steps and Seconds: the median time to "
        f"that, given only if over half did. Average: the mean {name} over the first "
        f"{measured['budget']:,} steps, which is better for what learns from fewer. Largest fall: "
        "from a run's best value so far to a later one. Deviation: the standard deviation of "
        "the seeds' final values."
    )


def _sensitivity(measured: dict[str, Any], sign: int) -> Table:
    def span(level: dict[str, Any]) -> str:
        return " to ".join(dict.fromkeys(show(level[end]) for end in ("from", "to")))

    rows = []
    for setting in measured["sensitivity"]:
        rows.append([setting["title"]])
        for name, effect in setting["effect"].items():
            best = max(setting["levels"], key=lambda level, name=name: sign * level[name]["value"])
            rows[-1] += [_number(effect), span(best) if effect else "-"]
    header = ["Setting", "Effect on the final value", "Best at", "On the average", "Best at"]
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
