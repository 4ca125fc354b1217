"""Draw the Pong runs of scores.py as one figure, and print how soon each reached +18."""

import argparse
from pathlib import Path
from typing import Any

from harness import first_reaching, metrics, steady_speed, with_returns
from matplotlib.figure import Figure

from shoal.configs import read_saved

SCORE = 18
Curve = list[dict[str, Any]]


def label_of(run: Path) -> str:
    config = read_saved(run / "config.yaml")
    size = config.env.frame_size
    return f"{config.agent_name.upper()}, {config.preset} preset ({size} x {size})"


def draw(groups: dict[str, list[Curve]], out: Path) -> None:
    figure, lines = Figure(figsize=(9, 3.8), layout="constrained"), {}
    by_time, by_steps = figure.subplots(1, 2, sharey=True)
    for axes, key, unit, axis_label in (
        (by_time, "seconds", 60, "minutes on one core"),
        (by_steps, "step", 1000, "thousands of agent steps"),
    ):
        for index, (label, curves) in enumerate(groups.items()):
            for rows in curves:
                x, y = [row[key] / unit for row in rows], [row["episode_return"] for row in rows]
                (lines[label],) = axes.plot(x, y, color=f"C{index}", alpha=0.8)
        axes.axhline(SCORE, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel=axis_label, xlim=(0, None), ylim=(-22, 22))
        axes.grid(alpha=0.3)
    by_time.set_ylabel("mean of the last 20 games")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2)
    figure.suptitle("Training on Pong: a line for each seed")
    figure.savefig(out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/scores"))
    parser.add_argument("--out", type=Path, default=Path("docs/pong.png"))
    options, groups = parser.parse_args(), {}
    for run in sorted(options.runs.glob("*-Pong*/*")):
        label, rows = label_of(run), metrics(run)
        groups.setdefault(label, []).append(with_returns(rows))
        row = first_reaching(rows, SCORE)
        when = f"after {row['seconds'] / 60:.1f} min, {row['step']:,} steps" if row else "never"
        print(f"{label}, seed {run.name}: {steady_speed(rows):,.0f} steps/s; +{SCORE} {when}")
    if not groups:
        parser.error(f"{options.runs} has no Pong run. First run scores.py --tasks trpo/Pong.")
    draw(groups, options.out)


if __name__ == "__main__":
    main()
