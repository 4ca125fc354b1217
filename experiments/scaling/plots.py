"""A report's figures. Measurements are solid markers; forecasts are dashed lines in bands."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from .tables import label

_CURVES = {
    "rollouts_and_update": ("C0", "rollouts and update"),
    "rollouts_only": ("C1", "rollouts only"),
    "growing_batch": ("C2", "steps/s"),
    "time_to_score": ("C3", "time to a score"),
}
# kind -> marker, and colour with a fixed batch
_MARKERS = {
    "devices": ("o", "C0"),
    "workers": ("o", "C0"),
    "processes": ("s", "C0"),
    "actors": ("^", "C1"),
    "cores": ("D", "C7"),
}


def speedups(report: dict[str, Any]) -> Figure:
    figure, curves = Figure(figsize=(10, 4.4), layout="constrained"), report["forecast"]["curves"]
    panels = {
        "The config's batch": [*_CURVES][:2],
        "A batch that grows with the cores": [*_CURVES][2:],
    }
    panels = {title: shown for title, names in panels.items() if (shown := curves.keys() & names)}
    for grown, (title, names) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), grown + 1)
        for name in sorted(names):
            _forecast(axes, report["forecast"]["cores"], curves[name], *_CURVES[name])
        for kind in _MARKERS:
            _measured(axes, report, kind, bool(grown))
        top = 2 * max(max(curves[name]["high"]) for name in names)
        axes.plot([1, 1024], [1, 1024], color="0.75", linewidth=0.8, label="perfect scaling")
        axes.set_xscale("log", base=2)
        axes.set_yscale("log", base=2)
        axes.set(title=title, xlabel="cores, or workers", ylabel="speed-up over one core")
        axes.set_xticks([1, 4, 16, 64, 256, 1024])
        axes.set_ylim(top=top)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(
                lambda value, _: f"{value:.4g}" if value >= 1 else f"1/{1 / value:g}"
            )
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small")
    return figure


def phases(report: dict[str, Any]) -> Figure:
    trials = report["trials"]
    figure = Figure(figsize=(10, 1.3 + 0.3 * len(trials)), layout="constrained")
    axes, left = figure.subplots(), [0.0] * len(trials)
    names = dict.fromkeys(n for trial in trials for n, s in trial["shares"].items() if s >= 0.005)
    for index, name in enumerate(names):
        widths = [100 * trial["shares"].get(name, 0) for trial in trials]
        hatch, words = "//" * (index // 10), name.replace("_", " ")
        axes.barh(range(len(trials)), widths, left=left, label=words, hatch=hatch)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    axes.set_yticks(range(len(trials)), map(label, trials), fontsize="small", parse_math=False)
    axes.set(xlim=(0, 100), xlabel="% of the time, as measured", ylim=(len(trials) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=6, fontsize="small")
    return figure


def _forecast(axes: Axes, cores: list[int], curve: dict[str, Any], colour: str, name: str) -> None:
    knee = f" (knee at {curve['knee']})" if curve["knee"] else ""
    axes.plot(cores, curve["speedup"], "--", color=colour, label=f"forecast: {name}{knee}")
    axes.fill_between(cores, curve["low"], curve["high"], color=colour, alpha=0.13, linewidth=0)


def _measured(axes: Axes, report: dict[str, Any], kind: str, grown: bool) -> None:
    base, (marker, colour) = report["trials"][0]["steps_per_second"], _MARKERS[kind]
    trials = [t for t in report["trials"] if t["kind"] == kind and (t["batch"] > 1) == grown]
    if trials:
        below = [t["speedup"] - min(t["repeats"]) / base for t in trials]
        above = [max(t["repeats"]) / base - t["speedup"] for t in trials]
        axes.errorbar(
            *([t[key] for t in trials] for key in ("count", "speedup")),
            yerr=(below, above),
            fmt=marker,
            color="C2" if grown else colour,
            markeredgecolor="black",
            label=f"measured: {kind}",
        )
