"""One measurement on JAX's default device, printed as JSON.

Each case has a process to itself, as peak memory cannot be reset:
python benchmarks/device_cases.py cnn_update 16384
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal.agents import ALGORITHMS, Agent, trpo
from shoal.agents.parts import Categorical
from shoal.agents.parts.networks import CONVOLUTIONS
from shoal.configs import resolve
from shoal.envs import Box, DeviceEnv, Discrete, EnvConfig, HostEnv, Trajectory, make_env
from shoal.launch import device_rollout
from shoal.launch.cores import available_cores


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result and the mean seconds of calls, after compilation, over a second or more."""
    program = jax.jit(function).lower(*arguments).compile()
    start, calls, result = time.perf_counter(), 0, None
    while not calls or time.perf_counter() - start < 1:
        result, calls = jax.block_until_ready(program(*arguments)), calls + 1
    return result, (time.perf_counter() - start) / calls


def peak_gb() -> float:
    """The accelerator's peak, or on a CPU the whole process's."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def fused(agent_name: str, name: str, runs: str) -> dict[str, Any]:
    """Rollout and update in one program, vmapped over independent runs."""
    config = resolve({"agent": agent_name, "env": name})
    env, length, num_envs = make_env(config.env), config.agent.rollout_length, config.env.num_envs
    assert isinstance(env, DeviceEnv)
    make = ALGORITHMS[agent_name].make
    agent = make(env.observation_space, env.action_space, config.agent, config.network)

    def start(key: jax.Array) -> Any:
        seeds = jax.random.randint(key, (num_envs,), 0, 2**31 - 1)
        return agent.init(key), device_rollout.reset(agent, env, seeds)

    def iterate(state: Any, actors: Any, key: jax.Array) -> Any:
        rollout_key, update_key = jax.random.split(key)
        actors, batch, _ = device_rollout.collect(agent, env, length, state, actors, rollout_key)
        return agent.update(state, batch, update_key), actors, batch.valid.sum()

    keys = jax.random.split(jax.random.key(0), int(runs))
    (_, _, steps), seconds = timed(jax.vmap(iterate), *jax.jit(jax.vmap(start))(keys), keys)
    return {"steps_per_second": int(steps.sum()) / seconds, "peak_gb": peak_gb()}


def cnn_update(frames: str) -> dict[str, Any]:
    """One update of the `atari` preset's Nature CNN on a batch of random frames."""
    config = resolve({"env": "CartPole-v1"}, preset="atari")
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
    (_, report), seconds = timed(agent.update, agent.init(key), jax.device_put(batch), key)
    peak = peak_gb()

    # A pass costs `forward`. Its derivative costs a second for the weights, and a third for
    # the inputs of every layer but the first.
    side, channels, layers = 84, 4, []
    for features, size, stride in CONVOLUTIONS["nature_cnn"]:
        side = (side - size) // stride + 1
        layers.append(2 * side**2 * size**2 * channels * features)
        channels = features
    forward = sum(layers) + 2 * side**2 * channels * 512
    derivative = 2 * forward - layers[0]
    trials = min(int(report["backtracks"]), h.max_backtracks) + 1
    per_frame = (1 + h.critic_epochs) * (forward + derivative) + (1 + trials) * forward
    per_frame += int(report["cg_steps"]) * 2 * derivative / h.fisher_stride
    matrix = jnp.ones((1024 if jax.default_backend() == "cpu" else 8192,) * 2)
    matmul_rate = 2 * len(matrix) ** 3 / timed(jnp.matmul, matrix, matrix)[1]
    return {
        "seconds": seconds,
        "peak_gb": peak,
        "matmul_gflops": matmul_rate / 1e9,
        "share_of_matmul_rate": per_frame * int(frames) / seconds / matmul_rate,
    }


def raw_pong() -> dict[str, Any]:
    """envpool alone, with the Pong preset's frames and random actions."""
    env = make_env(EnvConfig("Pong-v5", frame_size=42))
    assert isinstance(env, HostEnv)
    batch, actions = env.open(range(16), available_cores()), np.random.default_rng(0)
    batch.reset()
    start = time.perf_counter()
    steps = sum(int(batch.step(actions.integers(6, size=16)).valid.sum()) for _ in range(500))
    return {"steps_per_second": steps / (time.perf_counter() - start)}


if __name__ == "__main__":
    case = {"fused": fused, "cnn_update": cnn_update, "raw_pong": raw_pong}[sys.argv[1]]
    print(json.dumps({**case(*sys.argv[2:]), "device": jax.devices()[0].device_kind}))
