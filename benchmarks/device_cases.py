"""One measurement on JAX's default device, printed as JSON.

Each case has a process to itself, as peak memory cannot be reset:
python benchmarks/device_cases.py cnn_update 16384
"""

import json
import resource
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from limits import matmul_rate, nature_cnn, repeated, timed

from shoal.agents import Agent, NetworkConfig, trpo
from shoal.agents.parts import ActorCritic, Categorical
from shoal.configs import resolve
from shoal.envs import Box, Discrete, Trajectory


def peak_gb() -> float:
    """The accelerator's peak, or on a CPU the whole process's."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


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


if __name__ == "__main__":
    cases = {case.__name__: case for case in (cnn_update, cnn_gradient)}
    result = cases[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({**result, "device": jax.devices()[0].device_kind}))
