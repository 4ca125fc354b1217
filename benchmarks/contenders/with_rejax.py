"""rejax's PPO, ten updates to a compiled call."""

from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import protocol
from gymnax.wrappers.purerl import GymnaxWrapper
from rejax import PPO

UPDATES, KEPT = 10, 6


class Returns(GymnaxWrapper):
    """Keeps each environment's latest returns, about 100 in all, as rejax records none."""

    def __deepcopy__(self, _: Any) -> "Returns":
        return self  # rejax copies its config, which the wrapper's __getattr__ does not survive.

    def reset(self, key: jax.Array, params: Any = None) -> Any:
        observation, state = self._env.reset(key, params)
        return observation, (state, jnp.zeros(()), jnp.full(KEPT, jnp.nan, jnp.float32))

    def step(self, key: jax.Array, state: Any, action: jax.Array, params: Any = None) -> Any:
        observation, inner, reward, done, info = self._env.step(key, state[0], action, params)
        total = state[1] + reward
        kept = jnp.where(done, jnp.append(state[2][1:], total), state[2])
        return observation, (inner, jnp.where(done, 0, total), kept), reward, done, info


if __name__ == "__main__":
    work = protocol.work()
    protocol.announce("rejax", "jax")
    batch, (env, params) = work["num_envs"] * work["rollout_length"], gymnax.make(work["env"])
    algorithm = PPO.create(
        env=Returns(env),
        env_params=params,
        num_envs=work["num_envs"],
        num_steps=work["rollout_length"],
        num_epochs=work["epochs"],
        num_minibatches=batch // work["minibatch"],
        normalize_observations=True,
        normalize_rewards=True,
        ent_coef=0.0,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
    )

    def updates(state: Any) -> Any:
        return jax.lax.fori_loop(0, UPDATES, lambda _, s: algorithm.train_iteration(s), state)

    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(work["seed"]))
    state = state.replace(rew_rms_state=jax.tree.map(jnp.float32, state.rew_rms_state))
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # Or it compiles twice.
    updates = jax.jit(updates)
    while True:
        state = updates(state)
        protocol.progress(int(state.global_step), float(np.nanmean(state.env_state[2])))
