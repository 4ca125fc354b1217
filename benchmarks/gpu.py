"""Check and time Shoal on an accelerator, and write JSON. With --small it suits a CPU."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import SHOAL, first_reaching, metrics, save, steady_speed

HERE = Path(__file__).parent
TESTS = ["agents/test_fisher.py", "agents/test_trpo.py", "launch/test_probes.py"]


def attempt(command: list[Any], seconds: float) -> dict[str, Any]:
    """A command's exit status and last line. One that fails or overruns is a result too."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            output, errors = child.communicate(timeout=max(seconds, 0))
        except subprocess.TimeoutExpired:
            child.terminate()
            child.communicate()
            return {"status": "out of time"}
    return {"status": child.returncode, "last_line": (output or errors).strip().split("\n")[-1]}


def case(seconds: float, *arguments: Any) -> dict[str, Any]:
    result = attempt([sys.executable, HERE / "device_cases.py", *arguments], seconds)
    return json.loads(result["last_line"]) if result["status"] == 0 else result


def pong(seconds: float, steps: str) -> dict[str, Any]:
    raw = case(seconds, "raw_pong")
    with tempfile.TemporaryDirectory() as run:
        command = [SHOAL, "train", "--env=Pong-v5", "--eval.every=0", f"--steps={steps}"]
        result = attempt([*command, f"--out={run}"], seconds)
        rows = metrics(Path(run)) if (Path(run) / "metrics.jsonl").exists() else []
    if len(rows) < 2 or "steps_per_second" not in raw:
        return {"training": result, "raw": raw}
    won = first_reaching(rows, 18)
    return {
        "steps": rows[-1]["step"],
        "steps_per_second": steady_speed(rows),
        "share_of_raw_envpool": steady_speed(rows) / raw["steps_per_second"],
        "minutes_to_18": won["seconds"] / 60 if won else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small sizes, for a CPU")
    parser.add_argument("--seconds", type=float, default=570, help="no case runs past this")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu.json"))
    options = parser.parse_args()
    small, deadline, results = options.small, time.monotonic() + options.seconds, {}

    def left(most: float) -> float:
        return min(most, deadline - time.monotonic())

    def record(name: str, result: dict[str, Any]) -> None:
        results[name] = result
        print(name, json.dumps(result), flush=True)
        save(options.out, results)

    tests = [HERE.parent / "tests" / name for name in (TESTS[:1] if small else TESTS)]
    record("tests", attempt([sys.executable, "-m", "pytest", "-q", *tests], left(200)))
    for frames in [256] if small else [4096, 16384, 65536]:
        record(f"Nature CNN update, {frames} frames", case(left(60), "cnn_update", frames))
    for runs in [2] if small else [1, 32, 1024]:
        for env in ("CartPole-v1", "Breakout-MinAtar"):
            record(f"fused {env}, {runs} runs", case(left(60), "fused", env, runs))
    record("Pong", pong(left(options.seconds), "8k" if small else "550k"))


if __name__ == "__main__":
    main()
