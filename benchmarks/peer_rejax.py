"""Time rejax's PPO on one piece of work. Run by peers.py, in the peer's own environment."""

import json
import sys
import time
from importlib.metadata import version
from typing import Any

import jax
from rejax import PPO


def steps_per_second(work: dict[str, Any]) -> float:
    batch = work["num_envs"] * work["rollout_length"]
    steps = batch * work["peer_updates"]
    algorithm = PPO.create(
        env=work["env"],
        num_envs=work["num_envs"],
        num_steps=work["rollout_length"],
        num_epochs=work["epochs"],
        num_minibatches=batch // work["minibatch"],
        normalize_observations=True,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
        total_timesteps=steps,
        eval_freq=steps,
    ).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(0)
    train = jax.jit(algorithm.train).lower(key).compile()
    start = time.perf_counter()
    jax.block_until_ready(train(key))
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    speed = steps_per_second(json.loads(sys.argv[1]))
    versions = {"rejax": version("rejax"), "peer_jax": version("jax")}
    print(json.dumps({"steps_per_second": speed, "versions": versions}))
