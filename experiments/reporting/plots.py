"""A report's figures. Lines and marks are interquartile means; bands and bars, their intervals."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

STYLE: Any = {
    "text.parse_math": False,  # Labels are users' text.
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "shoal",
}
_SCORES = {"final": ("black", "final"), "average": ("C0", "average over training")}
_MOST_ROWS, _MOST_PANELS, _COLUMNS = 20, 12, 3


def figures(measured: dict[str, Any], y_label: str) -> dict[str, Figure]:
    """By name. To be made and saved within `STYLE`."""
    if not (configs := [config for config in measured["configs"] if "final" in config]):
        return {}
    drawn = {
        axis: _curves(configs, axis, label, y_label, measured["threshold"])
        for axis, label in (("steps", "agent steps"), ("seconds", "wall time, seconds"))
    }
    drawn["final"] = _finals(configs[:_MOST_ROWS], y_label)
    if measured["sensitivity"]:
        drawn["sensitivity"] = _sensitivity(measured["sensitivity"][:_MOST_PANELS], y_label)
    for number, population in enumerate(measured.get("populations", []), 1):
        drawn[f"schedule-{number}"] = _schedule(population)
    return drawn


def _curves(configs: list[Any], axis: str, x_label: str, y_label: str, threshold: float) -> Figure:
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    axes, lines = figure.subplots(), {}
    for index, config in enumerate(config for config in configs if "curves" in config):
        curve, colour = config["curves"][axis], f"C{index}"
        style = "o" if len(curve["at"]) == 1 else "-"
        (line,) = axes.plot(curve["at"], curve["value"], style, color=colour, zorder=30 - index)
        lines[line] = _wrapped(config["label"])
        if curve["low"] is not None:
            axes.fill_between(
                curve["at"], curve["low"], curve["high"], color=colour, alpha=0.15, lw=0
            )
    lines[axes.axhline(threshold, color="0.4", linestyle=":", linewidth=1)] = "threshold"
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, None))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines, lines.values(), loc="outside right upper", frameon=False, fontsize="small")
    return figure


def _finals(configs: list[Any], y_label: str) -> Figure:
    labels = [_wrapped(config["label"]) for config in configs]
    height = 0.9 + len(configs) * (0.14 + 0.16 * max(label.count("\n") + 1 for label in labels))
    figure = Figure(figsize=(9.5, height), layout="constrained")
    axes = figure.subplots()
    for row, config in enumerate(configs):
        final, colour = config["final"], f"C{row}" if "curves" in config else "0.5"
        if final["low"] is not None:
            axes.barh(
                row, final["high"] - final["low"], 0.6, final["low"], color=colour, alpha=0.35
            )
        axes.plot(config["finals"], [row] * len(config["finals"]), ".", color=colour, markersize=5)
        axes.vlines(final["value"], row - 0.3, row + 0.3, color="black")
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(configs)), labels, fontsize="small")
    axes.set(xlabel=f"final {y_label}", ylim=(len(configs) - 0.5, -0.5))
    axes.grid(False, axis="y")
    return figure


def _sensitivity(settings: list[Any], y_label: str) -> Figure:
    columns = min(len(settings), _COLUMNS)
    rows = math.ceil(len(settings) / columns)
    figure = Figure(figsize=(min(1 + 3.8 * columns, 9.5), 0.3 + 3 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, setting in zip(grid.flat, settings, strict=False):
        _one_setting(axes, setting)
    for axes in grid.flat[len(settings) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(y_label)
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False, fontsize="small")
    return figure


def _schedule(population: dict[str, Any]) -> Figure:
    """A panel for each setting that population-based training mutated."""
    keys, members = list(population["lineage"][-1]["settings"]), population["members"].values()
    figure = Figure(figsize=(9.5, 0.9 + 2 * len(keys)), layout="constrained")
    panels = figure.subplots(len(keys), sharex=True, squeeze=False)[:, 0]

    def draw(axes: Axes, key: str, stages: list[Any], **style: Any) -> Any:
        steps = [*(stage["step"] for stage in stages), population["steps"]]
        values = [stage["settings"][key] for stage in (*stages, stages[-1])]
        return axes.step(steps, values, where="post", **style)[0]

    legend = {}
    for axes, key in zip(panels, keys, strict=True):
        for member in members:
            legend["other members"] = draw(axes, key, member["lineage"], color="0.7", linewidth=0.7)
        legend["winner"] = draw(axes, key, population["lineage"], color="C0", linewidth=2)
        first = [member["first_settings"][key] for member in members]
        (legend["first draws"],) = axes.plot([0] * len(first), first, ".", color="black")
        low, high = axes.dataLim.intervaly
        axes.set(ylabel=_wrapped(key, 24), yscale="log" if 0 < 8 * low <= high else "linear")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:.4g}")
    panels[-1].set_xlabel("agent steps")
    panels[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _one_setting(axes: Axes, setting: dict[str, Any]) -> None:
    levels, values = setting["levels"], setting["values"]
    at, numeric = [level["at"] for level in levels], not isinstance(values[0], str)
    if not numeric:
        axes.set_xticks(range(len(at)), [_wrapped(name, 14) for name in at], fontsize="small")
        values, at = [at.index(value) for value in values], list(range(len(at)))
        axes.set_xlim(-0.5, len(at) - 0.5)
    elif min(values) > 0 and max(values) >= 8 * min(values):
        axes.set_xscale("log")
        axes.minorticks_off()
        ticks = at if set(at) == set(values) else np.geomspace(min(values), max(values), 4)
        axes.set_xticks(ticks, [f"{tick:.{4 if ticks is at else 2}g}" for tick in ticks])
    for name, (colour, label) in _SCORES.items():
        estimates, style = [level[name] for level in levels], "o-" if numeric else "o"
        axes.plot(values, setting["scores"][name], ".", color=colour, markersize=4, alpha=0.4)
        axes.plot(at, [each["value"] for each in estimates], style, color=colour, label=label)
        for x, each in zip(at, estimates, strict=True):
            if each["low"] is not None:
                axes.vlines(x, each["low"], each["high"], color=colour)
    axes.set_xlabel(_wrapped(setting["title"]))


def _wrapped(text: str, width: int = 38) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="...")
