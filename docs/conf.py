"""Sphinx's settings. Build the manual with `sphinx-build -W docs build/manual`."""

import importlib.metadata
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "Shoal"
release = importlib.metadata.version("shoal-rl")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "settings_tables"]
html_theme = "furo"
html_title = "Shoal"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["tables.css"]

myst_heading_anchors = 3  # So that links to headings are the same as on a repository's pages.
myst_enable_extensions = ["html_image"]
smartquotes = False  # It would make a dash of the hyphens in --flag.
default_role = "literal"  # Docstrings put code between single backticks, as Markdown does.
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
