import ast
import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["envs", "agents", "launch", "configs", "experiments"]


def imports(layer):
    """Every module that a layer imports, with Shoal's own spelt from their layer on."""
    for path in (ROOT / layer).rglob("*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.removeprefix("shoal.") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                module = [*base, *filter(None, [node.module])]
                yield from (".".join([*module, a.name]).removeprefix("shoal.") for a in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    assert [name for name in imports(layer) if name.split(".")[0] in above] == []


def test_agents_do_no_io_and_take_only_types_from_envs():
    names = set(imports("agents"))
    impure = {"absl", "os", "sys", "pathlib", "time", "threading", "multiprocessing", "logging"}
    assert not {name.split(".")[0] for name in names} & impure
    from_envs = {name.split(".")[-1] for name in names if name.startswith("envs")}
    spaces = {"Box", "Discrete", "MultiDiscrete", "Space", "Observations", "ACTION_MASK"}
    assert from_envs <= spaces | {"Trajectory", "Setting", "InputError"}


def test_back_ends_and_jax_are_imported_only_when_used():
    code = "import sys, shoal.envs, shoal.experiments.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "gymnax", "envpool", "gymnasium"} & set(loaded)


@pytest.mark.parametrize("module", ["trpo", "parts.conjugate_gradient", "parts.fisher"])
def test_docstring_examples_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"shoal.agents.{module}"))
    assert attempted and not failed


@pytest.mark.parametrize("page", ["solve.md", "usage.md"])
def test_the_manuals_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {"__name__": "__main__"}
    exec(code, names)
    assert names["residual"] < 1e-3 if page == "solve.md" else names["run"].summary["steps"] > 0
