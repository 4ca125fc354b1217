"""How time and memory grow at ten times the work, and how soon the command answers and starts."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from harness import SHOAL, flags, metrics, save, steady_speed

from shoal.configs import resolve

STEPS = {"CartPole-v1": 300_000, "Hopper-v5": 30_000}


def measure(settings: dict[str, Any], cache: str) -> dict[str, float]:
    """Memory is sampled between the ends of the first update and the last but one."""
    with tempfile.TemporaryDirectory() as out:
        run, used = Path(out), []
        command = [SHOAL, "train", *flags(settings), "--eval.every=0", "--quiet", f"--out={out}"]
        variables = os.environ | {"XDG_CACHE_HOME": cache}
        with psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL) as child:
            while child.poll() is None:
                used.append((time.time(), child.memory_info().rss / 1e9))
                time.sleep(0.1)
        if child.returncode:
            sys.exit(f"the run with {settings} failed")
        rows, summary = metrics(run), json.loads((run / "summary.json").read_text())
        began = (run / "metrics.jsonl").stat().st_mtime - rows[-1]["seconds"]
    used = [size for at, size in used if rows[0]["seconds"] <= at - began <= rows[-2]["seconds"]]
    return {
        "compile_seconds": summary["compile_seconds"],
        "steps_per_second": steady_speed(rows),
        "peak_gb": max(used),
        "gb_at_a_tenth": used[len(used) // 10],
        "gb_at_the_end": used[-1],
    }


def cases(env: str) -> dict[str, dict[str, Any]]:
    config, steps = resolve({"env": env}), STEPS[env]
    return {
        "the preset": {"steps": steps},
        "the same again": {"steps": steps},
        "10x environments": {"steps": 2 * steps, "env.num_envs": 10 * config.env.num_envs},
        "10x rollout": {
            "steps": 2 * steps,
            "agent.rollout_length": 10 * config.agent.rollout_length,
        },
        "10x steps": {"steps": 10 * steps},
    }


def seconds_to_answer(*words: str) -> float:
    start = time.perf_counter()
    subprocess.run([SHOAL, *words], capture_output=True, check=False)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/growth.json"))
    options, results = parser.parse_args(), {}
    for words in ("--help", "train --help", "train --env=CartPole-v1 --agent.max_lk=1"):
        results[words] = seconds_to_answer(*words.split())
        print(f"shoal {words}: {results[words]:.2f} s", flush=True)
    for env in STEPS:
        with tempfile.TemporaryDirectory() as cache:
            for name, settings in cases(env).items():
                result = results[f"{env}, {name}"] = measure({"env": env, **settings}, cache)
                print(env, name, {key: round(v, 3) for key, v in result.items()}, flush=True)
                save(options.out, results)


if __name__ == "__main__":
    main()
