"""Run Shoal and its peers in turn on equal work, and write JSON and the table in the manual."""

import argparse
import re
import statistics
from pathlib import Path
from typing import Any

from harness import save
from limits import limit
from peer_race import python_for, race
from peer_work import RACES

MANUAL = Path(__file__).parent.parent / "docs" / "performance.md"
HEADER = """\
| Work | Library | Steps/s | Shoal's lead | Target | Seconds to the score | Peak GB | Of the limit |
|---|---|---|---|---|---|---|---|
"""


def table(results: dict[str, list[dict[str, Any]]]) -> str:
    """Medians over the rounds. A ratio is taken within a round, where drift is least."""
    lines = []
    for name, rounds in results.items():
        work, entries = RACES[name]
        title = f"{work.agent.upper()} {work.env.partition('-')[0]}, {work.about}"
        title += f"; to {work.score:g}" if work.score else ""
        for index, entry in enumerate(entries):
            runs = [each[entry.label] for each in rounds]
            speeds = [run["steps_per_second"] for run in runs]
            leads, shares = (
                [
                    each[other]["steps_per_second"] / speed
                    for each, speed in zip(rounds, speeds, strict=True)
                ]
                for other in ("Shoal", "limit")
            )
            lead = statistics.median(leads)
            spread = f" ({min(leads):.3g} to {max(leads):.3g})" * (len(leads) > 1)
            to_score = statistics.median(run["seconds_to_score"] or float("inf") for run in runs)
            cells = [
                "" if index else title,
                entry.label,
                f"{statistics.median(speeds):,.0f}",
                f"**{lead:.3g}x**{spread}" if index else "",
                f"{entry.target:g}x{', missed' * (lead < entry.target)}" if entry.target else "",
                "" if not work.score else f"{to_score:.0f}".replace("inf", "not reached"),
                f"{max(run['peak_gb'] for run in runs):.1f}",
                f"{1 / statistics.median(shares):.1%}",
            ]
            lines.append(f"| {' | '.join(cells)} |\n")
    return HEADER + "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="the least that is timed")
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/peers.json"))
    options = parser.parse_args()
    needed = {entry.environment for task in options.tasks for entry in RACES[task][1]}
    pythons, results = {name: python_for(name, options.peer_envs) for name in needed}, {}
    for task in options.tasks:
        work, entries = RACES[task]
        for seed in range(options.repeats):
            each = {"limit": limit(work)}
            for entry in entries:
                each[entry.label] = race(
                    work, entry, pythons[entry.environment], seed, options.seconds
                )
            results.setdefault(task, []).append(each)
            save(options.out, results)
        print(table({task: results[task]}).removeprefix(HEADER), end="", flush=True)
    if set(options.tasks) == set(RACES) and options.repeats >= 3:
        old = re.escape(HEADER) + r"(\|.*\n)*"
        MANUAL.write_text(re.sub(old, lambda _: table(results), MANUAL.read_text()))


if __name__ == "__main__":
    main()
