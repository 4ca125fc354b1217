"""Plot IMPALA's return on CartPole against forced lag, with and without V-trace."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from harness import metrics, save
from matplotlib.figure import Figure

from shoal.experiments import train

LAGS, SEEDS, STEPS = (0, 1, 4, 16), range(12), 200_000
LABELS = {True: "with V-trace", False: "without"}


def mean_return(vtrace: bool, lag: int, seed: int, rate: float) -> float:
    """The training return, averaged over the second half of a run."""
    with tempfile.TemporaryDirectory() as run:
        train(
            agent={"name": "impala", "vtrace": vtrace, "learning_rate": rate, "rate_decay": 0},
            env="CartPole-v1",
            schedule="pipelined",
            actors={"lag": lag},
            eval={"every": 0},
            steps=STEPS,
            seed=seed,
            out=run,
            quiet=True,
        )
        rows = metrics(Path(run))
    return float(np.mean([row["episode_return"] for row in rows if row["step"] > STEPS / 2]))


def draw(results: dict[str, dict[int, list[float]]], rate: float, path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(LAGS))
    for shift, (label, by_lag) in zip((-0.03, 0.03), results.items(), strict=True):
        returns = np.array(list(by_lag.values()))
        (line,) = axes.plot(places + shift, returns.mean(axis=1), marker="o", label=label)
        axes.plot(places + shift, returns, ".", color=line.get_color(), alpha=0.4)
    axes.set_xticks(places, map(str, LAGS))
    axes.set(xlabel="lag, in updates", ylabel="return over the run's second half", ylim=(0, 520))
    axes.set_title(f"IMPALA on CartPole at a rate of {rate:g}: {len(SEEDS)} seeds and their mean")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=6e-3, help="the learning rate, held fixed")
    parser.add_argument("--plot", type=Path, default=Path("docs/staleness.png"))
    parser.add_argument("--out", type=Path, default=Path("runs/staleness.json"))
    options = parser.parse_args()
    results = {label: {} for label in LABELS.values()}
    for vtrace, lag in itertools.product(LABELS, LAGS):
        returns = [mean_return(vtrace, lag, seed, options.rate) for seed in SEEDS]
        results[LABELS[vtrace]][lag] = returns
        print(f"lag {lag} {LABELS[vtrace]}: {np.round(returns)}", flush=True)
    save(options.out, results)
    draw(results, options.rate, options.plot)


if __name__ == "__main__":
    main()
