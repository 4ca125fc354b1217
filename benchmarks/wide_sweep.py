"""Time wide sweeps: against a vmapped rejax script and a bare `advance`, and for each trial."""

import argparse
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import SHOAL, flags, json_of, metrics, output_of, save
from peer_race import CONTENDERS, python_for

BATCH = 16 * 128
# rejax has no convolutions, so both take two 64 x 64 networks on MinAtar too.
PPO = {"agent": "ppo", "preset": "none", "network.torso": "mlp", "seeds": 64}
PPO |= {"env.num_envs": 16, "agent.rollout_length": 128, "agent.epochs": 4, "agent.minibatches": 8}
PPO |= {"agent.learning_rate": 1e-3, "eval.episodes": 10, "eval.greedy": False}
RACES = {
    "CartPole": PPO | {"env": "CartPole-v1", "steps": 100 * BATCH, "eval.every": 25 * BATCH},
    "MinAtar": PPO | {"env": "Breakout-MinAtar", "steps": 30 * BATCH, "eval.every": 15 * BATCH},
}
SMALL = {"agent": "ppo", "env": "CartPole-v1", "env.num_envs": 4, "agent.rollout_length": 32}
SMALL |= {"agent.minibatches": 2, "agent.epochs": 2, "eval.every": 0, "steps": 2500}
PARTS = (*RACES, "trials", "sigterm")


def summaries(sweep: Path) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sweep.glob("trial-*/summary.json")]


def race(work: dict[str, Any], rejax: Path) -> dict[str, float]:
    """Whole commands from an empty cache, and then Shoal's training against a bare program."""
    with tempfile.TemporaryDirectory() as scratch:
        began, out = time.monotonic(), Path(scratch, "sweep")
        output_of(SHOAL, "sweep", *flags(work), f"--out={out}", XDG_CACHE_HOME=scratch)
        between = time.monotonic()
        rejax_return = json_of(rejax, CONTENDERS / "rejax_sweep.py", json.dumps(work))
        seconds, rejax_seconds = between - began, time.monotonic() - between
        trials = summaries(out)
        speed = sum(trial["steps_per_second"] for trial in trials)
        last_returns = [metrics(trial)[-1]["eval_return"] for trial in out.glob("trial-*")]
        bare = json_of(sys.executable, __file__, f"--bare={out / 'best.yaml'}")
    return {
        "seconds": seconds,
        "rejax_seconds": rejax_seconds,
        "lead": rejax_seconds / seconds,
        "steps_per_second": speed,
        "share_of_bare": speed / bare,
        "return": statistics.fmean(last_returns),
        "rejax_return": rejax_return,
    }


def bare_speed(config_path: str) -> float:
    """Steps/s of a compiled `advance`, vmapped over the same seeds and on the same devices."""
    import jax
    import numpy as np

    from shoal.configs import resolve
    from shoal.experiments.experiment import Experiment
    from shoal.launch import Layout, configure_cpu, make_mesh, make_trainer
    from shoal.launch.machine import usable_threads

    configure_cpu(usable_threads())
    config, agent, env = Experiment.build(resolve({}, config_path))
    trainer = make_trainer(agent, env, num_envs=config.env.num_envs, steps=config.steps)
    layout = Layout(make_mesh(jax.local_device_count()), PPO["seeds"])
    runs = layout.program(trainer.init, None, None)(np.arange(PPO["seeds"]))
    advance = functools.partial(trainer.advance, updates=config.steps // BATCH // 3)
    program = layout.program(advance, None, None).lower(runs).compile()
    began = time.monotonic()
    steps = int(program(runs)[1]["new_steps"].sum())
    return steps / (time.monotonic() - began)


def small_trials(count: int, cache: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        command = [SHOAL, "sweep", *flags(SMALL), f"--seeds={count}", f"--out={out}", "--quiet"]
        began, variables = time.monotonic(), os.environ | {"XDG_CACHE_HOME": cache}
        child = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, trials = time.monotonic() - began, summaries(Path(out))
    assert status == 0 and len(trials) == count
    phases = trials[0]["phase_seconds"]
    return {
        "seconds": seconds,
        "in_the_program": max(trial["phase_seconds"]["vmapped"] for trial in trials),
        "compiling": phases["compile"],
        "peak_gb": usage.ru_maxrss / 1e6,
    }


def after_sigterm(count: int, cache: str) -> dict[str, float]:
    """The seconds from a SIGTERM amid training until the command has ended."""
    with tempfile.TemporaryDirectory() as out:
        settings = SMALL | {"steps": 10**9, "seeds": count, "out": out}
        command = [SHOAL, "sweep", *flags(settings), "--quiet"]
        variables = os.environ | {"XDG_CACHE_HOME": cache}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as child:
            while child.poll() is None and len(metrics(Path(out, "trial-0000"))) < 10:
                time.sleep(0.1)
            child.send_signal(signal.SIGTERM)
            began = time.monotonic()
        saved = sum(trial["status"] == "stopped" for trial in summaries(Path(out)))
        return {"seconds": time.monotonic() - began, "saved": saved}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-envs", type=Path, default=Path(".venv-peers"), help="their folder")
    parser.add_argument("--out", type=Path, default=Path("runs/wide_sweep.json"))
    parser.add_argument("--bare", help=argparse.SUPPRESS)
    options, results = parser.parse_args(), {}
    if options.bare:
        return print(bare_speed(options.bare))

    def record(name: str, result: dict[str, float]) -> None:
        results.setdefault(name, []).append(result)
        print(name, *(f"{key}={value:,.3f}" for key, value in result.items()), flush=True)
        save(options.out, results)

    with tempfile.TemporaryDirectory() as cache:
        for _ in range(options.repeats):
            for name in (name for name in RACES if name in options.parts):
                record(name, race(RACES[name], python_for("rejax", options.peer_envs)))
            for count in (100, 400, 1000) if "trials" in options.parts else ():
                record(f"{count} trials", small_trials(count, cache))
            if "sigterm" in options.parts:
                record("SIGTERM to 1000 trials", after_sigterm(1000, cache))


if __name__ == "__main__":
    main()
