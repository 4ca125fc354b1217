"""Sphinx directives that make the tables of settings.md from the settings' own declarations."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from shoal.agents import ALGORITHMS
from shoal.configs import Field, schema
from shoal.experiments.cli.commands import OWN_FLAGS

SECTIONS = {
    "": "General",
    "env": "Environment",
    "network": "Network",
    "eval": "Evaluation during training",
    "stop": "Finishing early",
    "actors": "Actors",
    "replay": "Replay buffer",
    "hogwild": "Hogwild",
    "cluster": "Cluster",
    "adapt": "Adaptive batches",
}


def run_settings() -> Iterator[str]:
    sections: dict[str, dict[str, Field]] = {name: {} for name in SECTIONS}
    for key, field in schema().items():
        if key == "agent.name":
            sections[""][key] = field
        elif not key.startswith("agent."):
            sections[key.rpartition(".")[0]][key] = field
    for name, fields in sections.items():
        yield f"### {SECTIONS[name]}\n\n{table(fields)}"


def agent_settings() -> Iterator[str]:
    """Agents with the same settings share a table."""
    sharing: dict[str, list[str]] = {}
    for name in ALGORITHMS:
        fields = {key: field for key, field in schema(name).items() if key.startswith("agent.")}
        del fields["agent.name"]
        sharing.setdefault(table(fields), []).append(name)
    for text, names in sharing.items():
        yield f"### {', '.join(f'`{name}`' for name in names)}\n\n{text}"


def command_flags() -> Iterator[str]:
    for command, fields in OWN_FLAGS.items():
        yield f"### `shoal {command}`\n\n{table(fields)}"


def table(fields: Mapping[str, Field]) -> str:
    rows = [f"| `{key}` | {_default(field)} | {_meaning(field)} |" for key, field in fields.items()]
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows])


def _default(field: Field) -> str:
    if field.default in (None, "", (), {}):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def _meaning(field: Field) -> str:
    setting, kind = field.setting, field.type
    sentences = [setting.help.replace("|", "\\|")]
    if get_origin(kind) is Literal:
        sentences.append(f"One of {', '.join(f'`{choice}`' for choice in get_args(kind))}.")
    limits = {"at least": setting.at_least, "above": setting.above}
    limits |= {"at most": setting.at_most, "below": setting.below}
    # The largest limits only keep numbers from overflowing.
    stated = [f"{words} {x:,}" for words, x in limits.items() if x is not None and abs(x) < 1e9]
    if stated:
        lead = "It must be" if kind in (int, float) else "A number must be"
        sentences.append(f"{lead} {' and '.join(stated)}.")
    return " ".join(sentences)


class Tables(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        markdown = "\n\n".join(DIRECTIVES[self.name]())
        return self.parse_text_to_nodes(markdown, allow_section_headings=True)


DIRECTIVES = {
    "run-settings": run_settings,
    "agent-settings": agent_settings,
    "command-flags": command_flags,
}


def setup(app: Sphinx) -> dict[str, Any]:
    for name in DIRECTIVES:
        app.add_directive(name, Tables)
    return {"parallel_read_safe": True}
