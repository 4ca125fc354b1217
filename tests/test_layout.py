import ast
import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shoal.agents import ALGORITHMS
from shoal.configs import schema
from shoal.envs.backends.deferred_import import deferring
from shoal.experiments import flag_table
from shoal.launch.machine import cache_folder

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


@pytest.mark.parametrize(
    ("folder", "above"),
    [
        ("runs", "training"),
        ("training", "sweeping"),
        ("distributed", "training"),
        ("ranking", "sweeping"),
        ("ranking", "reporting"),
        ("sweeping", "reporting"),
    ],
)
def test_imports_go_one_way_within_experiments(folder, above):
    assert not [name for name in imports(f"experiments/{folder}") if f".{above}." in name]


def test_agents_do_no_io_and_take_only_types_from_envs():
    names = set(imports("agents"))
    impure = {"absl", "os", "sys", "pathlib", "time", "threading", "multiprocessing", "logging"}
    assert not {name.split(".")[0] for name in names} & impure
    from_envs = {name.split(".")[-1] for name in names if name.startswith("envs")}
    spaces = {
        "Actions",
        "Box",
        "Composite",
        "Discrete",
        "MultiDiscrete",
        "Space",
        "Observations",
        "action_mask_in",
        "is_image",
    }
    assert from_envs <= spaces | {
        "Trajectory",
        "Setting",
        "Annealing",
        "declared_settings",
        "Condition",
        "InputError",
    }


def test_back_ends_and_jax_are_imported_only_when_used():
    commands = ["train --help", "sweep --agent.maxkl=1", "evaluate --episode=1", "report --help"]
    code = "import sys, shoal.envs; from shoal.experiments.cli import run\n"
    code += "".join(f"run({command.split()})\n" for command in commands) + "print(*sys.modules)"
    for _ in range(2):  # The first makes the table of flags.
        loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    assert not {"jax", "gymnax", "envpool", "gymnasium"} & set(loaded.split())


def test_importing_shoal_imports_no_jax_until_a_function_is_used():
    code = "import sys, shoal; assert shoal.__version__ and 'jax' not in sys.modules\n"
    code += "assert all(callable(getattr(shoal, name)) for name in shoal.__all__[2:])\n"
    code += "assert shoal.launch.make_trainer"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_use_each_other_through_their_public_names(layer):
    for name in imports(layer):
        package, _, member = name.rpartition(".")
        if package.partition(".")[0] in set(LAYERS) - {layer}:
            assert member in importlib.import_module(f"shoal.{package}").__all__, name


def test_nothing_outside_agents_names_an_agents_setting():
    """But for the length of a rollout, which every agent has."""
    names = {key for agent in ALGORITHMS for key in schema(agent) if key.startswith("agent.")}
    names = {key.removeprefix("agent.") for key in names} - {"name", "rollout_length"}
    read = re.compile(rf"(\bh|agent|hyperparameters)\.({'|'.join(names)})\b")
    for layer in ("launch", "configs", "experiments"):
        for path in (ROOT / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                assert not (isinstance(node, ast.Attribute) and read.search(ast.unparse(node))), (
                    path
                )
                assert not (
                    isinstance(node, ast.Constant) and node.value in ("max_kl", "target")
                ), path


def test_the_table_of_flags_is_made_again_when_it_is_damaged_or_the_source_changes(monkeypatch):
    def fresh():
        flag_table._table.cache_clear()
        return flag_table.fields_of("trpo")["agent.max_kl"].default

    assert fresh() == 0.01
    (path,) = cache_folder().glob("flags-*.json")
    path.write_text(path.read_text()[:100])
    assert fresh() == 0.01
    path.write_text(path.read_text().replace("0.01", "0.5"))
    assert fresh() == 0.5
    monkeypatch.setattr(flag_table, "source_fingerprint", lambda: "edited")
    assert fresh() == 0.01
    path.unlink()


def test_a_deferred_module_is_imported_when_it_is_used(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("ANSWER = 7")
    monkeypatch.syspath_prepend(tmp_path)
    with deferring("slow_to_import"):
        import slow_to_import
    assert "slow_to_import" not in sys.modules
    assert slow_to_import.ANSWER == 7


@pytest.mark.parametrize(
    "module",
    [
        *("agents.trpo", "agents.parts.conjugate_gradient", "agents.parts.fisher"),
        *("agents.parts.kronecker", "agents.parts.sampling", "agents.agent", "agents.variant"),
        "envs.jax_env",
        *("launch.trainer_factory", "launch.rollouts.collector"),
    ],
)
def test_docstring_examples_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"shoal.{module}"))
    assert attempted and not failed
