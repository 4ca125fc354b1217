"""What a launch ran on: the machine, the libraries, and the version of a user's code."""

import ast
import contextlib
import datetime
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import os
import platform
import re
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...configs import RunConfig
from ...envs import entries, was_passed
from ...launch.machine import available_cores

_PACKAGES = (
    "shoal-rl",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "numpy",
    "gymnax",
    "envpool",
    "gymnasium",
    "brax",
)
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages())
_distributions = functools.cache(importlib.metadata.packages_distributions)


def launch_of(
    config: RunConfig, devices: Sequence[Any], step: int, code: dict[str, Any], vmapped: int = 1
) -> dict[str, Any]:
    """An entry of run.json's `launches`, for one that begins now."""
    return {
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "from_step": step,
        "devices": [device.device_kind for device in devices],
        "processes": config.processes,
        "vmapped": vmapped,
        "processor": _processor(),
        "cores": available_cores(),
        "platform": platform.platform(),
        "versions": versions(),
        "code": code,
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
    }


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


@functools.cache
def _processor() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or platform.machine()


def code_of(config: RunConfig) -> dict[str, Any]:
    """For run.json. The modules that the config names must have been imported.

    Returns:
        `commit`: of the repository that holds the first module, or else the current folder.
        `modules`: a hash for each of the user's own that the config names, or that those import.
        `packages`: the version of each installed library that any of them is or imports.
    """
    modules, libraries, folders = {}, set(), []
    waiting = list(_named(config))
    while waiting:
        name, _, attribute = waiting.pop(0).partition(":")
        file = getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__":  # A script also holds what differs between runs, such as the seed.
            with contextlib.suppress(AttributeError, OSError, TypeError, SyntaxError):
                source = inspect.getsource(getattr(sys.modules[name], attribute))
                modules[f"{name}:{attribute}"] = _hash(ast.parse(source))
        elif not file or name in modules or name.partition(".")[0] == "shoal":
            continue
        elif file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file or file[-3:] != ".py":
            libraries.add(name.partition(".")[0])
        else:
            with contextlib.suppress(OSError, SyntaxError):
                tree = ast.parse(Path(file).read_bytes())
                modules[name] = _hash(tree)
                folders.append(Path(file).parent)
                waiting += _imports(tree, sys.modules[name].__package__)
    libraries -= sys.stdlib_module_names
    packages = sorted({each for name in libraries for each in _distributions().get(name, ())})
    return {
        "commit": _commit(folders[0] if folders else Path()),
        "modules": dict(sorted(modules.items())),
        "packages": {name: importlib.metadata.version(name) for name in packages},
    }


def _named(config: RunConfig) -> Iterator[str]:
    others = (name for name, _ in entries((*config.env.wrappers, *config.hooks)))
    for name in (config.agent_name, config.network.module, config.env.name, *others):
        if isinstance(name, str) and ":" in name and not was_passed(name):
            yield name.replace(".py:", ":")


def _hash(tree: ast.AST) -> str:
    """Comments and layout do not count."""
    return hashlib.sha256(ast.unparse(tree).encode(errors="backslashreplace")).hexdigest()[:16]


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _commit(folder: Path) -> str | None:
    """With -dirty after it, if a tracked file has been changed since."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10)
        return found.stdout.strip() or None
    return None
