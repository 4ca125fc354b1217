"""Check `shoal scale`: its forecasts of counts that it did not see, and the limits it names."""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from harness import SHOAL, flags, output_of, save

from shoal.experiments.scaling.forecast import knee
from shoal.experiments.scaling.tables import label

HERE = Path(__file__).parent


class Case(NamedTuple):
    settings: dict[str, Any]
    variables: dict[str, str] = {}  # noqa: RUF012
    bottleneck: str | None = None
    """The one that was planted."""


WAITING = {"preset": "none", "env.subprocesses": "never", "fit_up_to": 4}
QUEUE = WAITING | {"env": "waiting_env:Queueing-v0", "agent": "a3c", "env.num_envs": 1}
QUEUE |= {"agent.rollout_length": 20, "budget": "5m", "repeats": 2}
TIMES = {"STEP_SECONDS": "0.008", "LOCK_SECONDS": "0.0015"}
BRIEF = {"budget": "60s", "repeats": 1}
TASKS = {
    "Hopper": {"env": "Hopper-v5"},
    "Pong": {"env": "Pong-v5", "preset": "Pong"},
    # The model was made without a look at these.
    "Pusher": {"env": "Pusher-v5"},
    "WalkerWalk": {"env": "WalkerWalk-v1", "agent": "ppo"},
    "Qbert": {"env": "Qbert-v5", "agent": "a2c"},
}
CASES = {
    **{name: Case(task | {"fit_up_to": 1, "budget": "3m"}) for name, task in TASKS.items()},
    "actors": Case(
        WAITING
        | {"env": "waiting_env:Waiting-v0", "env.num_envs": 16, "agent.rollout_length": 16}
        | {"network.hidden": "768,768", "budget": "3m", "repeats": 2},
        {"STEP_SECONDS": "0.005"},
    ),
    "queue": Case(QUEUE, TIMES),
    "regular_queue": Case(QUEUE, TIMES | {"REGULAR_TIMES": "1"}),
    "slow_environment": Case(
        BRIEF | {"env": "waiting_env:Waiting-v0", "env.subprocesses": "never"},
        {"STEP_SECONDS": "0.0003"},
        "environment",
    ),
    "huge_network": Case(
        BRIEF | {"env": "Hopper-v5", "network.hidden": "512,512"}, bottleneck="update"
    ),
    "slow_link": Case(
        BRIEF | {"env": "Hopper-v5", "processes": 2, "latency": "10ms"}, bottleneck="communication"
    ),
    "too_many_workers": Case(
        BRIEF | {"env": "CartPole-v1", "agent": "a3c", "workers": 6}, bottleneck="too many workers"
    ),
}


def verdict(report: dict[str, Any], case: Case) -> dict[str, Any]:
    if case.bottleneck:
        return {"planted": case.bottleneck, "named": report["bottleneck"]}
    forecast = report["forecast"]
    result: dict[str, Any] = {
        label(check): {key: round(check[key], 3) for key in ("forecast", "measured", "error")}
        for check in forecast["checks"]
        if check["held_out"]
    }
    for kind, curve in (("workers", "rollouts_and_update"), ("actors", "rollouts_only")):
        speedups = {t["count"]: t["speedup"] for t in report["trials"] if t["kind"] == kind}
        if 16 in speedups:
            # The least-squares line from (1, 1) through the counts that the fit saw.
            slope = sum((n - 1) * (speedups[n] - 1) for n in (2, 4)) / (1 + 3**2)
            result["error of a straight line at 16"] = round((1 + 15 * slope) / speedups[16] - 1, 3)
            measured = knee({1: 1} | speedups) or "16 or more"
            result["knee"] = {"forecast": forecast["curves"][curve]["knee"], "measured": measured}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=Path, default=Path("runs/forecasts"))
    options, results = parser.parse_args(), {}
    options.runs.mkdir(parents=True, exist_ok=True)
    shared = {"PYTHONPATH": str(HERE), "LOCK_FILE": str(options.runs.absolute() / "queue.lock")}
    for name in options.cases:
        case, out = CASES[name], options.runs.absolute() / name
        if not (out / "scale.json").exists():
            variables = shared | case.variables
            output_of(SHOAL, "scale", *flags(case.settings), f"--out={out}", **variables)
        results[name] = verdict(json.loads((out / "scale.json").read_text()), case)
        print(name, json.dumps(results[name], indent=1), flush=True)
        save(options.runs / "verdicts.json", results)


if __name__ == "__main__":
    main()
