"""rejax's PPO and DQN, with many updates to a compiled call."""

from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import protocol
from gymnax.wrappers.purerl import GymnaxWrapper
from rejax import DQN, PPO

UPDATES = {"ppo": 10, "dqn": 1000}


class Returns(GymnaxWrapper):
    """Keeps each environment's latest returns, about 100 in all, as rejax records none."""

    def __init__(self, env: Any, num_envs: int) -> None:
        super().__init__(env)
        self.kept = 100 // num_envs

    def __deepcopy__(self, _: Any) -> "Returns":
        return self  # rejax copies its config, which the wrapper's __getattr__ does not survive.

    def reset(self, key: jax.Array, params: Any = None) -> Any:
        observation, state = self._env.reset(key, params)
        return observation, (state, jnp.zeros(()), jnp.full(self.kept, jnp.nan, jnp.float32))

    def step(self, key: jax.Array, state: Any, action: jax.Array, params: Any = None) -> Any:
        observation, inner, reward, done, info = self._env.step(key, state[0], action, params)
        total = state[1] + reward
        kept = jnp.where(done, jnp.append(state[2][1:], total), state[2])
        return observation, (inner, jnp.where(done, 0, total), kept), reward, done, info


def ppo(work: dict[str, Any], **shared: Any) -> Any:
    return PPO.create(
        **shared,
        num_steps=work["rollout_length"],
        num_epochs=work["epochs"],
        num_minibatches=work["num_envs"] * work["rollout_length"] // work["minibatch"],
        normalize_rewards=True,
        ent_coef=0.0,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
    )


def dqn(work: dict[str, Any], **shared: Any) -> Any:
    """It learns after every step of its environments, and so takes fewer gradient steps at once."""
    return DQN.create(
        **shared,
        num_epochs=work["epochs"] // work["rollout_length"],
        batch_size=work["minibatch"],
        buffer_size=100_000,
        fill_buffer=0,
        ddqn=True,
        target_update_freq=800,
        agent_kwargs={"activation": "relu"},  # Its layers are always 64 x 64.
    )


if __name__ == "__main__":
    work = protocol.work()
    protocol.announce("rejax", "jax")
    (env, params), count = gymnax.make(work["env"]), UPDATES[work["agent"]]
    tuned = work["setup"].get("tuned")
    num_envs = (tuned or work)["num_envs"]
    task = {"env": Returns(env, num_envs), "env_params": params}
    if tuned:
        algorithm = PPO.create(**task, **tuned)
    else:
        build = {"ppo": ppo, "dqn": dqn}[work["agent"]]
        algorithm = build(work, **task, num_envs=num_envs, normalize_observations=True)

    def updates(state: Any) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, s: algorithm.train_iteration(s), state)

    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(work["seed"]))
    state = state.replace(rew_rms_state=jax.tree.map(jnp.float32, state.rew_rms_state))
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # Or it compiles twice.
    updates = jax.jit(updates)
    while True:
        state = updates(state)
        protocol.progress(int(state.global_step), float(np.nanmean(state.env_state[2])))
