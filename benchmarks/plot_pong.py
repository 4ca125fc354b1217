"""Draw the Pong runs of learning.py as one figure."""

import argparse
from pathlib import Path

from harness import metrics
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"))
    parser.add_argument("--out", type=Path, default=Path("docs/pong.png"))
    options = parser.parse_args()
    runs = sorted(options.runs.glob("*-Pong-v5-*"))
    if not runs:
        parser.error(f"{options.runs} has no Pong run; run learning.py --tasks trpo/Pong-v5 first")
    agents, lines = sorted({run.name.partition("-")[0] for run in runs}, reverse=True), {}
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    by_time, by_steps = figure.subplots(1, 2, sharey=True)
    for axes, key, unit, label in (
        (by_time, "seconds", 60, "minutes, compilation included"),
        (by_steps, "step", 1000, "thousands of agent steps"),
    ):
        for run in runs:
            rows = [row for row in metrics(run) if row["episode_return"] is not None]
            x, y = [row[key] / unit for row in rows], [row["episode_return"] for row in rows]
            agent = run.name.partition("-")[0]
            lines[agent.upper()] = axes.plot(x, y, color=f"C{agents.index(agent)}", alpha=0.8)[0]
        axes.axhline(18, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel=label, xlim=(0, None), ylim=(-22, 22))
        axes.grid(alpha=0.3)
    by_time.set_ylabel("mean of the last 20 games")
    by_time.legend(lines.values(), lines, loc="lower right")
    figure.suptitle("Pong with 42 x 42 frames on two CPU cores: a line for each seed")
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()
