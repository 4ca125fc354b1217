"""A report as one HTML page that needs no other file."""

import io
from html import escape
from typing import Any

from matplotlib.figure import Figure

from . import plots
from .tables import Table, tables

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c1c1c; background: white; overflow-wrap: anywhere }
svg { width: 100%; height: auto }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; border-bottom: 1px solid #ddd }
li { margin-bottom: .5rem }
"""


def render(report: dict[str, Any]) -> str:
    config = report["config"]
    title = escape(f"How {config['agent.name']} scales on {config['env.name']}")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>Measured on {escape(report['machine']['description'])}.</p>",
        "<ul>" + "".join(f"<li>{escape(sentence)}</li>" for sentence in report["advice"]) + "</ul>",
    ]
    if report["forecast"]:
        parts += ["<h2>Speed-up</h2>", _svg(plots.speedups(report)), _assumptions(report)]
    parts += ["<h2>Where the time goes</h2>", _svg(plots.phases(report))]
    return "\n".join([*parts, *map(_table, tables(report)), "</html>\n"])


def _assumptions(report: dict[str, Any]) -> str:
    text = "Markers were measured, with the range of their repeats. Dashed lines and bands are "
    text += f"forecasts, with {len(report['forecast']['fitted'])} fitted parameter(s)."
    if link := report["links"].get("network"):
        text += (
            f" Between machines they assume {link['latency'] * 1e6:,.0f} \u00b5s one way, "
            f"{link['bandwidth'] * 8e-9:,.2f} Gbit/s, and all-reduces in a {link['algorithm']}."
        )
    return f"<p>{escape(text)}</p>"


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


def _table(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = [line("th", table.header), *(line("td", row) for row in table.rows)]
    return f"<h2>{escape(table.title)}</h2><div><table>{''.join(lines)}</table></div>"
