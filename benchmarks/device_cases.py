"""One measurement on JAX's default device, printed as JSON.

Each case has a process to itself, as peak memory cannot be reset:
python benchmarks/device_cases.py cnn_update 16384
"""

import functools
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import TAKING_TURNS, steady_speed
from limits import matmul_rate, nature_cnn, raw_speed, repeated, timed

from shoal import sweep, train
from shoal.agents import Agent, NetworkConfig, trpo
from shoal.agents.parts import ActorCritic, Categorical
from shoal.configs import resolve
from shoal.envs import Box, DeviceEnv, Discrete, EnvConfig, Trajectory
from shoal.experiments.experiment import Experiment
from shoal.launch import make_trainer
from shoal.launch.compilation import training_jit

BARE_UPDATES, SETTLING_SECONDS, TIMED_SECONDS = 20, 2.0, 2.5


def peak_gb() -> float:
    """The accelerator's peak, or on a CPU the whole process's."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def wait_for_turn() -> None:
    """Under gpu.py, cases compile side by side, and are then timed one after another."""
    if os.environ.get(TAKING_TURNS):
        print("ready", flush=True)
        sys.stdin.readline()


def training(agent_name: str, name: str, runs: str) -> dict[str, Any]:
    """`shoal train` or `shoal sweep` for a few seconds, and then a bare vmapped `advance`."""
    settings = {"agent": agent_name, "env": name, "env.num_envs": 16, "steps": 10**12}
    settings |= {"eval.every": 0, "time_phases": "never"}
    config, agent, env = Experiment.build(resolve(settings))
    assert isinstance(env, DeviceEnv)
    trainer, count = make_trainer(agent, env, steps=config.steps), int(runs)
    init, advance = trainer.init, functools.partial(trainer.advance, updates=BARE_UPDATES)
    if count > 1:
        init, advance = jax.vmap(init), jax.vmap(advance)
    seeds = np.arange(count) if count > 1 else 0
    bare = training_jit(advance, jax.default_backend()).lower(jax.eval_shape(init, seeds)).compile()
    first, times, rows = jax.jit(init).lower(seeds).compile(), [], []

    def see(row: dict[str, Any]) -> None:
        if not times:
            wait_for_turn()
            times.append(time.monotonic())
        if row.get("seed", 0) == 0 and time.monotonic() > times[0] + SETTLING_SECONDS:
            rows.append(row)
        if rows and rows[-1]["seconds"] - rows[0]["seconds"] > TIMED_SECONDS:
            result = {"command_steps_per_second": count * steady_speed(rows), "peak_gb": peak_gb()}
            time.sleep(1)  # Until the span that is under way has ended.
            (_, metrics), seconds = repeated(bare, first(seeds))
            report(result | {"bare_steps_per_second": int(metrics["new_steps"].sum()) / seconds})
            shutil.rmtree(out, ignore_errors=True)
            os._exit(0)  # Saving the runs is no part of this.

    command, more = (sweep, {"seeds": count}) if count > 1 else (train, {})
    out = tempfile.mkdtemp()
    result = command(out=out, quiet=True, callback=see, **settings, **more)
    sys.exit(f"it ended early: {result}"[:1000])


def cnn_update(frames: str, dtype: str = "float32") -> dict[str, Any]:
    """One update of the `atari` preset's Nature CNN on a batch of random frames."""
    config = resolve({"env": "CartPole-v1", "network.dtype": dtype}, preset="atari")
    h, rng = config.agent, np.random.default_rng(0)
    agent: Agent = trpo.make(Box((4, 84, 84), frames=True), Discrete(6), h, config.network)
    shape = (h.rollout_length, int(frames) // h.rollout_length)
    batch = Trajectory(
        observation=rng.integers(256, size=(shape[0] + 1, shape[1], 4, 84, 84), dtype=np.uint8),
        action=rng.integers(6, size=shape),
        reward=rng.normal(size=shape),
        terminated=np.zeros(shape, bool),
        truncated=np.zeros(shape, bool),
        valid=np.ones(shape, bool),
        behaviour=Categorical(jnp.zeros((*shape, 6))),
        version=np.zeros(shape[1], int),
    )
    key = jax.random.key(0)
    arguments = jax.jit(agent.init)(key), jax.device_put(batch), key
    update = jax.jit(agent.update).lower(*arguments).compile()
    jax.block_until_ready(update(*arguments))
    wait_for_turn()
    (_, diagnostics), seconds = repeated(update, *arguments)
    peak = peak_gb()

    forward, derivative = nature_cnn()
    trials = min(int(diagnostics["backtracks"]), h.max_backtracks) + 1
    # The work on Kronecker factors is not counted.
    critic = nature_cnn(config.network.critic_width)
    per_frame = forward + derivative + trials * forward + critic[0] + h.critic_epochs * sum(critic)
    per_frame += int(diagnostics["cg_steps"]) * 2 * derivative / h.fisher_stride
    rate = matmul_rate(dtype)
    return {
        "seconds": seconds,
        "peak_gb": peak,
        "matmul_gflops": rate / 1e9,
        "share_of_matmul_rate": per_frame * int(frames) / seconds / rate,
    }


def cnn_gradient(frames: str = "256", dtype: str = "float32") -> dict[str, Any]:
    """The Nature CNN's gradient, in turn with the float32 matmul so that drift cancels."""
    network = NetworkConfig("nature_cnn", (512,), "relu", dtype=dtype)
    model = ActorCritic.build(Box((4, 84, 84), frames=True), Discrete(6), network)
    state = model.init(trpo.Hyperparameters(), lambda _: (), jax.random.key(0))
    rows = np.random.default_rng(0).integers(256, size=(int(frames), 4, 84, 84), dtype=np.uint8)

    def gradient(state: Any, rows: jax.Array) -> Any:
        net = model.bind(state)
        derivative = jax.grad(lambda params, rows, weight: weight @ net.value(params, rows) ** 2)
        return net.over_chunks(
            lambda *chunk: (derivative(state.params["critic"], *chunk), None),
            rows,
            jnp.ones(len(rows)),
        )

    work, arguments = sum(nature_cnn()) * len(rows), (state, jax.device_put(rows))
    rates = np.array([(work / timed(gradient, *arguments)[1], matmul_rate()) for _ in range(5)])
    return {
        "gflops": np.median(rates[:, 0]) / 1e9,
        "share_of_matmul_rate": np.median(rates[:, 0] / rates[:, 1]),
    }


def raw_pong() -> dict[str, Any]:
    """envpool alone, with the Pong preset's frames and random actions."""
    return {"steps_per_second": raw_speed(EnvConfig("Pong-v5", frame_size=42))}


def report(result: dict[str, Any]) -> None:
    print(json.dumps({**result, "device": jax.devices()[0].device_kind}), flush=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (training, cnn_update, cnn_gradient, raw_pong)}
    report(cases[sys.argv[1]](*sys.argv[2:]))
