"""Synthetic trajectories, and ways to run a function on shards of one."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from shoal.agents import ALGORITHMS, NetworkConfig
from shoal.envs import Box, Discrete, Trajectory
from shoal.launch.rollouts.records import first_carry

LENGTH, NUM_ENVS = 12, 8
ACTIONS = {"categorical": Discrete(3), "gaussian": Box((2,), -2.0, 2.0)}
NETWORK = NetworkConfig(hidden=(8,))
KEY = np.array([0, 1], np.uint32)
PLAIN = {"normalize_observations": False, "scale_rewards": False}
SOLVED = {"preconditioner": "kronecker", "critic_method": "gauss_newton", "lengths_at_once": 3}
FEW_STEPS = {
    "trpo": {"critic_epochs": 2, "critic_minibatches": 2},
    "ppo": {"epochs": 2, "minibatches": 2},
    "pqn": {"epochs": 2, "minibatches": 2},
}


def small_agent(actions="categorical", space=None, name="trpo", network=NETWORK, **settings):
    algorithm = ALGORITHMS[name]
    h = algorithm.hyperparameters(rollout_length=LENGTH, **FEW_STEPS.get(name, {}) | settings)
    agent = algorithm.make(space or Box((3,)), ACTIONS[actions], h, network)
    return agent, jax.jit(agent.init)(jax.random.key(0))


def retuned(state, **floats):
    floats = {name: jnp.asarray(value, state.progress.dtype) for name, value in floats.items()}
    return state._replace(hyperparameters=dataclasses.replace(state.hyperparameters, **floats))


def moved(state, seed, scale=0.3):
    """Another policy and critic, as after some updates."""
    rng = np.random.default_rng(seed)

    def nudge(leaf):
        return leaf + rng.normal(0, scale, leaf.shape).astype(leaf.dtype)

    return state._replace(params=jax.tree.map(nudge, jax.device_get(state.params)))


def plain_heads(params, observation):
    """The log-probabilities and values of `NETWORK` with a shared torso, written out."""

    def dense(layer, x):
        return jnp.einsum("...i,ij->...j", x, layer["kernel"]) + jnp.broadcast_to(
            layer["bias"], (*x.shape[:-1], len(layer["bias"]))
        )

    features = jnp.tanh(dense(params["policy"]["torso"]["Dense_0"], observation))
    logits = dense(params["policy"]["Dense_0"], features)
    return jax.nn.log_softmax(logits), dense(params["critic"]["Dense_0"], features)[..., 0]


def chosen(log_probabilities, action):
    return jnp.take_along_axis(log_probabilities, action[..., None], -1)[..., 0]


def uneven_trajectory(agent, state, seed=0, shape=(3,)):
    """Columns differ in scale and in how many rows are valid; the last two have none."""
    rng = np.random.default_rng(seed)
    dtype = state.progress.dtype
    scale = np.geomspace(0.2, 8, NUM_ENVS)
    observation = rng.normal(1, 1, (LENGTH + 1, *shape, NUM_ENVS)) * scale
    observation = jnp.asarray(np.moveaxis(observation, -1, 1), dtype)
    keys = jax.random.split(jax.random.key(seed), (LENGTH, NUM_ENVS))
    act = jax.jit(jax.vmap(agent.act, (None, None, 0, 0)))
    action, behaviour, _ = act(state, first_carry(agent, NUM_ENVS), observation[:-1], keys)
    rows = (LENGTH, NUM_ENVS)
    return Trajectory(
        observation=observation,
        action=action,
        reward=jnp.asarray(rng.normal(size=rows) * scale + scale, dtype),
        terminated=rng.random(rows) < 0.1,
        truncated=rng.random(rows) < 0.1,
        valid=rng.random(rows) < np.array([1, 1, 0.8, 0.5, 0.2, 0.1, 0, 0]),
        behaviour=behaviour,
        version=np.zeros(NUM_ENVS, np.int32),
        first_carry=first_carry(agent, NUM_ENVS),
    )


def sharded(transform, count, function, axes):
    """`function(replicated, data, axis_name)` on `count` shards of `data`, split along `axes`."""
    local = functools.partial(function, axis_name="shards")
    if transform in ("shard_map", "unchecked"):
        specs = jax.tree.map(lambda axis: PartitionSpec(*[None] * axis, "shards"), axes)
        mapped = jax.shard_map(
            local,
            mesh=Mesh(np.array(jax.devices("cpu")[:count]), ("shards",)),
            in_specs=(PartitionSpec(), specs),
            out_specs=PartitionSpec(),
            check_vma=transform == "shard_map",
        )
        return jax.jit(mapped)

    def stack(axis, field):
        return jax.tree.map(lambda leaf: np.stack(np.split(np.asarray(leaf), count, axis)), field)

    def run(replicated, data):
        if transform == "pmap":
            mapped = jax.pmap(
                local, "shards", in_axes=(None, 0), devices=jax.devices("cpu")[:count]
            )
        else:
            mapped = jax.jit(jax.vmap(local, (None, 0), axis_name="shards"))
        copies = jax.device_get(mapped(replicated, jax.tree.map(stack, axes, data)))
        for leaf in jax.tree.leaves(copies):
            assert (leaf == leaf[:1]).all(), "replicas differ"
        return jax.tree.map(lambda leaf: leaf[0], copies)

    return run


def assert_close(actual, expected, tolerance):
    def check(path, a, b):
        name = jax.tree_util.keystr(path)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)

    jax.tree.map_with_path(check, jax.device_get(actual), jax.device_get(expected))
