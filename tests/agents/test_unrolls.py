"""A2C and IMPALA against their losses written out, and the step that they take."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from batches import (
    ACTIONS,
    NETWORK,
    PLAIN,
    assert_close,
    chosen,
    moved,
    plain_heads,
    small_agent,
    uneven_trajectory,
)

from shoal.agents import a2c, impala
from shoal.agents.parts import vtrace
from shoal.agents.parts.gradients import descent
from shoal.agents.parts.gradients.unrolls import actor_critic_gradient
from shoal.agents.parts.networks.actor_critic import ActorCritic
from shoal.envs import Box


@pytest.mark.parametrize(
    ("name", "settings", "corrected"),
    [
        ("a2c", {}, False),
        ("impala", {"chunk_size": 39}, True),
        ("impala", {"vtrace": False, "max_c": 0.5}, False),
    ],
)
def test_the_gradient_is_that_of_the_papers_loss(x64, name, settings, corrected):
    agent, state = small_agent(name=name, shared_torso=True, **PLAIN, **settings)
    state, rows = moved(state, 1), uneven_trajectory(agent, moved(state, 2))

    def loss(params, held):
        (log_p, value), (held_log_p, held_value) = (
            plain_heads(p, rows.observation) for p in (params, held)
        )
        behaviour = jax.nn.log_softmax(rows.behaviour.logits)
        log_ratio = chosen(held_log_p[:-1] - behaviour, rows.action) * corrected
        target, advantage = vtrace(rows, held_value, log_ratio, 0.99)
        entropy = -(jnp.exp(log_p) * log_p).sum(-1)[:-1]
        each = -chosen(log_p[:-1], rows.action) * advantage + 0.25 * (target - value[:-1]) ** 2
        valid_target, error = target[rows.valid], (target - value[:-1])[rows.valid]
        return (each - 0.01 * entropy)[rows.valid].mean(), 1 - error.var() / valid_target.var()

    model = ActorCritic.build(Box((3,)), ACTIONS["categorical"], NETWORK, shared=True)
    estimate = {"a2c": a2c, "impala": impala}[name].estimate
    gradient = functools.partial(actor_critic_gradient, estimate)
    actual, diagnostics = jax.jit(lambda state: gradient(model.bind(state), state, rows))(state)
    expected = jax.jit(jax.grad(loss, has_aux=True))(state.params, state.params)
    assert_close((actual, diagnostics["explained_variance"]), expected, 1e-10)


@pytest.mark.parametrize(("optimizer", "max_norm"), [("adam", 0.5), ("rmsprop", 0.0)])
def test_steps_are_clipped_annealed_and_the_optimisers_own(x64, optimizer, max_norm):
    settings = {"learning_rate": 0.1, "rate_decay": 0.5, "epsilon": 0.01}
    _, state = small_agent(name="a2c", optimizer=optimizer, max_gradient_norm=max_norm, **settings)
    state = state._replace(progress=jnp.asarray(0.4)).annealed()
    params, unravel = jax.flatten_util.ravel_pytree(state.params)
    mean = square = np.zeros(len(params))
    for step in (1, 2, 3):
        gradient = np.random.default_rng(step).normal(size=len(params))
        state, norm = jax.jit(descent.gradient_step)(state, unravel(gradient))
        assert norm == pytest.approx(np.linalg.norm(gradient))
        gradient *= max_norm / np.linalg.norm(gradient) if max_norm else 1
        first, second = (0.9, 0.999) if optimizer == "adam" else (0.0, 0.99)
        mean = first * mean + (1 - first) * gradient
        square = second * square + (1 - second) * gradient**2
        params -= 0.08 * mean / (1 - first**step) / (np.sqrt(square / (1 - second**step)) + 0.01)
    assert optax.tree.norm(optax.tree.sub(state.params, unravel(params))) < 1e-10
