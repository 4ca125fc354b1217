"""The parts of an HTML page that needs no other file. All text is escaped here."""

import io
from collections.abc import Iterable
from html import escape

from matplotlib.figure import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c1c1c; background: white; overflow-wrap: anywhere }
svg { max-width: 100%; height: auto }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; border-bottom: 1px solid #ddd }
li { margin-bottom: .5rem }
"""


def page(title: str, parts: Iterable[str]) -> str:
    head = '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f"{tagged('title', title)}<style>{_STYLE}</style>{tagged('h1', title)}"
    return "\n".join(
        ['<!doctype html><html lang="en"><meta charset="utf-8">', head, *parts, "</html>\n"]
    )


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


def table(title: str, header: list[str], rows: list[list[str]], heading: str = "h3") -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(tagged(tag, cell) for cell in cells) + "</tr>"

    lines = [line("th", header), *(line("td", row) for row in rows)]
    return f"{tagged(heading, title)}<div><table>{''.join(lines)}</table></div>"
