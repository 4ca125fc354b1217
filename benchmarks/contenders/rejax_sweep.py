"""A whole script that trains many seeds of rejax's PPO in one vmapped program."""

import json
import sys
from typing import Any

import gymnax
import jax
from rejax import PPO
from rejax.evaluate import evaluate

work = json.loads(sys.argv[1])
env, params = gymnax.make(work["env"])


def score(algorithm: Any, state: Any, key: jax.Array) -> Any:
    return evaluate(algorithm.make_act(state), key, env, params, work["eval.episodes"])


algorithm = PPO.create(
    env=env,
    env_params=params,
    total_timesteps=work["steps"],
    eval_freq=work["eval.every"],
    skip_initial_evaluation=True,
    num_envs=work["env.num_envs"],
    num_steps=work["agent.rollout_length"],
    num_epochs=work["agent.epochs"],
    num_minibatches=work["agent.minibatches"],
    learning_rate=work["agent.learning_rate"],
    normalize_observations=True,
    normalize_rewards=True,
    ent_coef=0.0,
    agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
).replace(eval_callback=score)
keys = jax.random.split(jax.random.PRNGKey(0), work["seeds"])
_, (_, returns) = jax.jit(jax.vmap(algorithm.train))(keys)
print(float(returns[:, -1].mean()))
