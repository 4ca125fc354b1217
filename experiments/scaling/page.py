"""A report as one HTML page that needs no other file."""

from typing import Any

from ..reporting import html
from ..reporting.html import tagged
from . import plots
from .tables import tables


def render(report: dict[str, Any]) -> str:
    config = report["config"]
    parts = [
        tagged("p", f"Measured on {report['machine']['description']}."),
        "<ul>" + "".join(tagged("li", sentence) for sentence in report["advice"]) + "</ul>",
    ]
    if report["forecast"]:
        parts += ["<h2>Speed-up</h2>", html.svg(plots.speedups(report)), _assumptions(report)]
    parts += ["<h2>Where the time goes</h2>", html.svg(plots.phases(report))]
    title = f"How {config['agent.name']} scales on {config['env.name']}"
    return html.page(title, [*parts, *(html.table(*each, "h2") for each in tables(report))])


def _assumptions(report: dict[str, Any]) -> str:
    text = "Markers were measured, with the range of their repeats. Dashed lines and bands are "
    text += f"forecasts, with {len(report['forecast']['fitted'])} fitted parameter(s)."
    if link := report["links"].get("network"):
        text += (
            f" Between machines they assume {link['latency'] * 1e6:,.0f} \u00b5s one way, "
            f"{link['bandwidth'] * 8e-9:,.2f} Gbit/s, and {link['algorithm']} all-reduces."
        )
    return tagged("p", text)
