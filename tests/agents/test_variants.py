"""Deriving an agent: its settings, their annealing, a variant's parts and its own state."""

import dataclasses
import math
from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import FEW_STEPS, KEY, LENGTH, NETWORK, PLAIN, assert_close, retuned, uneven_trajectory

from shoal.agents import ALGORITHMS, Agent, AgentState, Algorithm, Variant, hyperparameters, ppo
from shoal.configs import schema
from shoal.envs import Annealing, Box, Discrete, InputError, Setting
from shoal.launch import make_trainer

HEAD = nn.Dense(1)
ONE_STEP = {"optimizer": "rmsprop", "epsilon": 1e6, "epsilon_in_root": False}
ONE_STEP |= {"learning_rate": 1e6, "max_gradient_norm": 0.0}  # So a step is the gradient.


@hyperparameters
class Derived(ppo.Hyperparameters):
    cost: float = 2.0
    ceiling: float = math.inf
    clip_decay: float = 0.5
    cost_rise: Annotated[float, Setting("", anneals=Annealing.rise("cost"))] = 4.0


DERIVED = Algorithm("", Derived, ppo.make)


def built(name, variant, network=NETWORK, **settings):
    algorithm = ALGORITHMS[name]
    h = algorithm.hyperparameters(rollout_length=LENGTH, **FEW_STEPS.get(name, {}) | settings)
    agent = algorithm.make(Box((3,)), Discrete(3), h, network, variant)
    state = jax.jit(agent.init)(jax.random.key(0))
    return agent, state, uneven_trajectory(agent, state)


def test_a_plain_field_is_a_setting_and_one_that_is_declared_again_keeps_its_limits(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "derived", DERIVED)
    fields = schema("derived")
    assert fields["agent.cost"].parse("cost", "-3") == -3 and "agent.ceiling" not in fields
    with pytest.raises(InputError):
        fields["agent.clip_decay"].parse("clip_decay", 2)


def test_declared_settings_are_annealed_once_however_the_update_is_wrapped():
    def update(state, trajectory, key, axis_name):
        return state, {"cost": state.hyperparameters.cost, "clip": state.hyperparameters.clip}

    base = Agent(None, lambda state: state.hyperparameters.cost, update)
    wrapped = base._replace(update=lambda *arguments: base.update(*arguments))
    state, trajectory = AgentState((), (), (), Derived(), 0.25, 0), built("a2c", Variant())[2]
    for agent in (base, wrapped):
        new, seen = agent.update(state, trajectory, KEY)
        assert seen == {"cost": 3, "clip": pytest.approx(0.2 * 0.875)} and agent.act(state) == 3
        assert_close(*map(jax.tree.leaves, (new.hyperparameters, Derived())), 1e-7)


def test_an_update_can_change_a_setting_that_is_not_being_annealed():
    def learn(state, trajectory, key, axis_name):
        return retuned(state, learning_rate=0.5), {}

    agent, state, rows = built("a2c", Variant(learn=learn), rate_decay=0.0)
    assert jax.jit(agent.update)(state, rows, KEY)[0].hyperparameters.learning_rate == 0.5


def test_annealing_a_field_that_is_no_float_is_refused():
    with pytest.raises(InputError, match="epochs"):

        @hyperparameters
        class Wrong(ppo.Hyperparameters):
            fall: Annotated[float, Setting("", anneals=Annealing.fall("epochs"))] = 1.0


@pytest.mark.parametrize("name", ["a2c", "trpo"])
def test_changed_rewards_are_learnt_from_as_if_the_environment_had_paid_them(name):
    agent, state, trajectory = built(name, Variant(rewards=lambda _, rows: rows.reward**2 - 1))
    plain, paid = built(name, Variant())[0], trajectory._replace(reward=trajectory.reward**2 - 1)
    own = jax.jit(agent.update)(state, trajectory, KEY), agent.last_return(state, trajectory)
    assert_close(
        own, (jax.jit(plain.update)(state, paid, KEY), plain.last_return(state, paid)), 1e-4
    )


@pytest.mark.parametrize("name", ["a2c", "ppo"])
def test_without_advantages_only_the_critic_learns(name):
    variant = Variant(advantages=lambda state, rows, advantages: 0 * advantages)
    agent, state, trajectory = built(name, variant, entropy_bonus=0.0)
    new, _ = jax.jit(agent.update)(state, trajectory, KEY)
    assert_close(new.params["policy"], state.params["policy"], 0)
    assert abs(new.params["critic"]["Dense_0"]["bias"]) > 0


@pytest.mark.parametrize("name", ["a2c", "ppo", "pqn", "n_step_q"])
def test_an_added_loss_adds_its_gradient_in_the_torso_and_in_its_own_head(x64, name):
    def errors(head, features, reward, following):
        return (HEAD.apply(head, features)[..., 0] - reward - following[..., 0]) ** 2

    def loss(state, features, steps):
        error = errors(state.params["variant"], features, steps.reward, steps.next_observation)
        return error, {"error": error}

    def oracle(params):
        layer = params["policy"]["torso"]["Dense_0"]
        features = jnp.tanh(rows.observation[:-1] @ layer["kernel"] + layer["bias"][None, None])
        error = errors(params["variant"], features, rows.reward, rows.observation[1:])
        return error.mean(where=rows.valid)

    settings = PLAIN | ONE_STEP | ({"epochs": 1, "minibatches": 1} if name in FEW_STEPS else {})
    agent, state, rows = built(name, Variant(params=HEAD.init, loss=loss), **settings)
    plain = built(name, Variant(params=HEAD.init), **settings)[0]
    (new, logged), (without, _) = (jax.jit(a.update)(state, rows, KEY) for a in (agent, plain))
    value, gradient = jax.value_and_grad(oracle)(state.params)
    assert_close(jax.tree.map(jnp.subtract, without.params, new.params), gradient, 1e-4)
    assert logged["error"] == pytest.approx(value)


def test_what_an_agent_has_no_place_for_is_refused():
    with pytest.raises(InputError, match="loss"):
        built("trpo", Variant(loss=lambda *_: None))
    agent, state, rows = built("a2c", Variant(loss=lambda _, features, __: (features.mean(), {})))
    clashing = built(
        "a2c", Variant(loss=lambda _, __, steps: (steps.reward, {"entropy": steps.reward}))
    )[0]
    with pytest.raises(InputError, match="entropy"):
        jax.eval_shape(clashing.update, state, rows, KEY)
    with pytest.raises(InputError, match="each row"):
        jax.eval_shape(agent.update, state, rows, KEY)


def test_state_for_each_environment_is_split_among_shards():
    def learn(state, trajectory, key, axis_name):
        return state._replace(per_env=state.per_env + trajectory.action.sum(0)), {}

    h = ALGORITHMS["a2c"].hyperparameters()
    variant = Variant(per_env=100, learn=learn)
    agent = ALGORITHMS["a2c"].make(Box((4,)), Discrete(2), h, NETWORK, variant)
    trainer = make_trainer(agent, "CartPole-v1", num_envs=4)

    def train(axis_name):
        return trainer.advance(trainer.init(0, axis_name), 3, axis_name)[0].agent.per_env

    mesh, specs = jax.make_mesh((2,), ("x",)), trainer.partition_specs("x").agent.per_env
    split = jax.shard_map(
        lambda: train("x"), mesh=mesh, in_specs=(), out_specs=specs, check_vma=False
    )
    alone = jax.jit(lambda: train(None))()
    assert jax.jit(split)().tolist() == alone.tolist() and len({*alone.tolist()}) > 1
    assert agent.phases is None and alone.min() > 100


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(use_running_average=True, momentum=0.9)(3 * x + 5)


@pytest.mark.parametrize("memory", ["none", "gru"])
def test_batch_statistics_are_those_of_the_valid_rows_of_every_shard(x64, memory):
    network = dataclasses.replace(NETWORK, module=Normed(), memory=memory)
    agent, state, rows = built("a2c", Variant(), network, chunk_size=40, **PLAIN)
    seen = np.asarray(3 * rows.observation[:-1] + 5)[np.asarray(rows.valid)]
    first, _ = jax.jit(agent.update)(state, rows, KEY)
    for layer in ("policy", "critic"):
        moments = jax.tree.leaves(first.statistics["batch"][layer])
        assert_close(moments, [seen.mean(0), seen.var(0)], 1e-6)

    def halves(axis, tree):
        return jax.tree.map(lambda leaf: jnp.stack(jnp.split(leaf, 2, axis)), tree)

    shifted = jax.tree.map(halves, rows.env_axes(), rows._replace(observation=rows.observation + 1))
    sharded = jax.vmap(lambda rows: agent.update(first, rows, KEY, "x")[0], axis_name="x")
    mean, variance = jax.tree.leaves(jax.jit(sharded)(shifted).statistics["batch"]["policy"])
    new = 1 - 0.9**LENGTH
    expected = seen.mean(0) + 3 * new, seen.var(0) + 9 * new * (1 - new)
    assert_close((mean[0], variance[1]), expected, 1e-6)
