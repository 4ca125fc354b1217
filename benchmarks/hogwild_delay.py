"""Plot A3C's return on CartPole against a forced delay, with each cure for old gradients."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from harness import save, trained
from matplotlib.figure import Figure

DELAYS, STEPS = (0, 16, 64, 80), 300_000
WORK = {"agent": "a3c", "env": "CartPole-v1", "workers": 2, "steps": STEPS}
UNCLIPPED = {"agent.max_gradient_norm": 0}
CURES = {
    "none": UNCLIPPED,
    "clipping": {},
    "dropping above 8": UNCLIPPED | {"hogwild.max_age": 8},
    "V-trace": UNCLIPPED | {"agent.vtrace": True},
    "scaling, half_age 8": UNCLIPPED | {"hogwild.half_age": 8},
}


def draw(results: dict[str, dict[int, list[float]]], about: str, path: Path) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(DELAYS))
    for index, (cure, by_delay) in enumerate(results.items()):
        returns, shifted = np.array(list(by_delay.values())), places + 0.04 * (index - 2)
        axes.plot(shifted, returns.mean(axis=1), marker="o", color=f"C{index}", label=cure)
        axes.plot(shifted, returns, ".", color=f"C{index}", alpha=0.4)
    axes.set_xticks(places, map(str, DELAYS))
    axes.set(xlabel="forced delay, in updates", ylabel="final training return", ylim=(0, 520))
    axes.set_title(f"A3C on CartPole after {STEPS // 1000}k steps: {about}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", title="cure")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rate", type=float, default=3e-3, help="the learning rate")
    parser.add_argument("--plot", type=Path, default=Path("docs/delay.png"))
    parser.add_argument("--out", type=Path, default=Path("runs/delay.json"))
    options = parser.parse_args()
    results = {cure: {} for cure in CURES}
    for cure, delay in itertools.product(CURES, DELAYS):
        settings = (
            WORK | CURES[cure] | {"hogwild.delay": delay, "agent.learning_rate": options.rate}
        )
        runs = (trained(settings | {"seed": seed}) for seed in range(options.seeds))
        returns = results[cure][delay] = [rows[-1]["episode_return"] for rows in runs]
        print(f"{cure}, delay {delay}: {np.round(returns)}", flush=True)
        save(options.out, results)
    draw(results, f"rate {options.rate:g}, {options.seeds} seed(s)", options.plot)


if __name__ == "__main__":
    main()
