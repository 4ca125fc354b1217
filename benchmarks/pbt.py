"""Population-based training against random search, from the same draws and the same steps."""

import argparse
import itertools
import json
from pathlib import Path

from harness import SHOAL, flags, json_of, output_of, save

SHARED = {"agent": "ppo", "env": "CartPole-v1", "steps": 150_000, "samples": 16, "eval.every": 0}
# The preset's learning rate is 1e-3, and its discount 0.99.
RANGES = {
    "poor": ["agent.learning_rate=loguniform:3e-6:3e-5", "agent.gamma=uniform:0.8:0.95"],
    "good": ["agent.learning_rate=loguniform:1e-4:1e-2", "agent.gamma=uniform:0.95:0.999"],
}
SEARCHES = {"random": {}, "pbt": {"search": "pbt"}}
FIRST_SEED = 3  # PBT's defaults were chosen on those before it.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--runs", type=Path, default=Path("runs/pbt"))
    options, results = parser.parse_args(), {}
    for seed in range(FIRST_SEED, FIRST_SEED + options.repeats):
        for ranges, name in itertools.product(RANGES, SEARCHES):
            if not (out := options.runs / f"{ranges}-{name}-{seed}").exists():
                settings = SHARED | SEARCHES[name] | {"seed": seed, "out": out}
                varied = (f"--vary={each}" for each in RANGES[ranges])
                output_of(SHOAL, "sweep", *flags(settings), *varied)
            winner = json.loads((out / "ranking.json").read_text())[0]
            # Fresh episodes, as the training return that chose the winner flatters it.
            fresh = json_of(SHOAL, "evaluate", out, "--episodes=100", "--greedy=false", "--json")
            results[out.name] = winner | {"fresh_return": fresh["mean_return"]}
            print(out.name, json.dumps(results[out.name]), flush=True)
    save(options.runs / "results.json", results)


if __name__ == "__main__":
    main()
