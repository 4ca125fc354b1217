"""PQN against its paper's recursion."""

import jax
import numpy as np
import pytest
from batches import KEY, LENGTH, NUM_ENVS, PLAIN, moved, small_agent, uneven_trajectory

from shoal.agents import NetworkConfig


def test_the_loss_is_against_pengs_lambda_return_of_a_normalised_network(x64):
    network = NetworkConfig(hidden=(8,), activation="relu", layer_norm=True)
    settings = PLAIN | {"epochs": 1, "minibatches": 1, "gamma": 0.9, "trace_lambda": 0.6}
    agent, state = small_agent(name="pqn", network=network, **settings)
    rows = jax.device_get(uneven_trajectory(agent, state := moved(state, 1)))
    weights = jax.device_get(state.params["policy"])
    (first, norm), head = map(weights["torso"].get, ("Dense_0", "LayerNorm_0")), weights["Dense_0"]
    hidden = rows.observation @ first["kernel"] + first["bias"]
    hidden = (hidden - hidden.mean(-1)[..., None]) / np.sqrt(hidden.var(-1)[..., None] + 1e-6)
    q = np.maximum(hidden * norm["scale"] + norm["bias"], 0) @ head["kernel"] + head["bias"]

    def target(time, env):
        best = q[time + 1, env].max()
        if rows.terminated[time, env]:
            return rows.reward[time, env]
        if rows.truncated[time, env] or time + 1 == LENGTH or not rows.valid[time + 1, env]:
            return rows.reward[time, env] + 0.9 * best
        return rows.reward[time, env] + 0.9 * (0.6 * target(time + 1, env) + 0.4 * best)

    steps = [at for at in np.ndindex(LENGTH, NUM_ENVS) if rows.valid[at]]
    loss = np.mean([0.5 * (q[at][rows.action[at]] - target(*at)) ** 2 for at in steps])
    assert jax.jit(agent.update)(state, rows, KEY)[1]["q_loss"] == pytest.approx(loss, 1e-6)
