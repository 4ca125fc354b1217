"""Time every agent on each kind of environment, and each use of a run, beside its limit.

Each measurement has one core. A whole run rewrites the manual's two tables.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import json_of, one_to_a_core, save
from peer_tables import MANUAL, markdown, replace_rows

from shoal.agents import ALGORITHMS

HERE, BACKENDS, SIZES = Path(__file__).parent, ("gymnax", "envpool", "gymnasium"), (1, 10)
WITHOUT_MEMORY = ("dqn", "sac")
TRAINING = """\
| Agent | gymnax | x 10 | envpool | x 10 | Gymnasium | x 10 | Start |
|---|---|---|---|---|---|---|---|
"""
USES = """\
| Use | Size | By flag | From Python | Limit |
|---|---|---|---|---|
"""


def on_a_core(core: int, script: str, *arguments: str) -> Any:
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        own = "env", f"XDG_CACHE_HOME={cache}", "taskset", "--cpu-list", core
        return json_of(*own, sys.executable, HERE / script, *arguments)


def training(row: tuple[str, str], core: int) -> list[str]:
    agent, memory = row
    settings = {"agent": agent, "network.memory": memory}
    settings["env"] = "Pendulum-v1" if agent == "sac" else "CartPole-v1"
    cases = [(settings | {"env.backend": name}, size) for name in BACKENDS for size in SIZES]
    results = on_a_core(core, "breadth_training.py", json.dumps(cases))
    thousands = (float(f"{r['speed'] / 1e3:.3g}") for r in results)
    shares = (r["speed"] / r["limit"] for r in results)
    cells = [f"{k:,g}k ({share:.0%})" for k, share in zip(thousands, shares, strict=True)]
    name = f"`{agent}`" + ", LSTM" * (memory != "none")
    return [name, *cells, f"{results[0]['start']:.1f} s"]


def uses() -> list[list[str]]:
    def text(seconds: float | None) -> str:
        if seconds is None:
            return ""
        return f"{seconds:.2g} s" if seconds > 1e-3 else f"{seconds * 1e6:.0f} us"

    results = on_a_core(min(os.sched_getaffinity(0)), "breadth_uses.py")
    lines = [[use, size, *map(text, times)] for use, size, *times in results["rows"]]
    return [*lines, ["Importing JAX, for comparison", "", text(results["importing_jax"]), "", ""]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="*", choices=ALGORITHMS, default=[*ALGORITHMS])
    parser.add_argument("--uses", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, default=Path("runs/breadth.json"))
    options, tables = parser.parse_args(), {TRAINING: [], USES: []}
    rows = [
        (agent, memory)
        for agent in options.agents
        for memory in ("none", "lstm")[: 1 + (agent not in WITHOUT_MEMORY)]
    ]
    for line in one_to_a_core(training, rows):
        tables[TRAINING].append(line)
        print(markdown([line]), end="", flush=True)
    tables[USES] = uses() if options.uses else []
    print(markdown(tables[USES]), end="")
    save(options.out, [*tables.values()])
    if options.uses and len(options.agents) == len(ALGORITHMS):
        for header, lines in tables.items():
            replace_rows(MANUAL, header, lines)


if __name__ == "__main__":
    main()
