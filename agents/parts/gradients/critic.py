"""Fitting a critic that has its own torso and optimiser."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from ...agent import AgentState
from ...types import Diagnostics, OptState, Params, PRNGKey, PyTree
from .. import sampling
from ..batch import Batch
from ..collectives import all_mean, varying
from ..networks.actor_critic import Model

# The learning rate is applied apart, as it is a traced hyperparameter.
_ADAM = optax.flatten(optax.scale_by_adam(eps=1e-5))


def init_optimizer(params: Params) -> OptState:
    return _ADAM.init(params["critic"])


def squared_error(net: Model, params: Params, rows: Batch, weight: jax.Array) -> jax.Array:
    """Half the squared difference between values and targets, as a weighted sum over rows."""
    return 0.5 * jnp.vdot(weight, (net.value(params, rows.observation) - rows.target) ** 2)


def error_and_gradient(net: Model, params: Params, batch: Batch) -> tuple[jax.Array, Any]:
    """This shard's sums of `squared_error` and of its gradient."""
    local = varying(params, net.axis_name)
    chunk = functools.partial(jax.value_and_grad(squared_error, argnums=1), net, local)
    return net.over_chunks(lambda *rows: (chunk(*rows), None), batch, batch.weight)[0]


def fit(
    net: Model, state: AgentState, batch: Batch, num_envs: int, key: PRNGKey
) -> tuple[AgentState, Diagnostics]:
    """Adam on the squared error of this shard's `num_envs`; one all-reduce per minibatch."""
    h = state.hyperparameters

    def step(carry: tuple[Params, OptState], rows: jax.Array) -> tuple[PyTree, jax.Array]:
        params, optimizer = carry
        minibatch = sampling.take(batch, rows)
        sums = error_and_gradient(net, params, minibatch)
        error, gradient = all_mean(sums, minibatch.weight.sum(), net.axis_name)
        direction, optimizer = _ADAM.update(gradient, optimizer)
        return (optax.tree.add_scale(params, -h.critic_rate, direction), optimizer), error

    shape = batch.shape(num_envs)
    rows = sampling.minibatch_rows(key, shape, h.critic_epochs, h.critic_minibatches, net.axis_name)
    start = (state.params["critic"], state.optimizer)
    (params, optimizer), errors = jax.lax.scan(step, start, rows)
    state = state._replace(params=state.params | {"critic": params}, optimizer=optimizer)
    return state, {"critic_loss": errors.mean(), "critic_rate": h.critic_rate}
