"""Fitting the critic to its targets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from ..agent import AgentState, Diagnostics
from . import sampling
from .actor_critic import CRITIC_OPTIMIZER, Batch, Model
from .collectives import all_mean, varying
from .normalize import moments


class Fit(NamedTuple):
    params: Any
    optimizer: Any
    diagnostics: Diagnostics


def fit(net: Model, state: AgentState, batch: Batch, shape: tuple[int, int], key: jax.Array) -> Fit:
    """Adam on the squared error of a [time, env] = `shape` batch; one all-reduce per minibatch."""
    h = state.hyperparameters
    rate = h.critic_rate * (1 - h.critic_decay * state.progress)

    def loss(params: Any, rows: Batch, weight: jax.Array) -> jax.Array:
        return 0.5 * weight @ (net.value(params, rows.observation) - rows.target) ** 2

    def step(carry: tuple[Any, Any], rows: jax.Array) -> tuple[tuple[Any, Any], jax.Array]:
        params, optimizer = carry
        local, minibatch = varying(params, net.axis_name), sampling.take(batch, rows)
        sums, _ = net.over_chunks(
            lambda *chunk: (jax.value_and_grad(loss)(local, *chunk), None),
            minibatch,
            minibatch.weight,
        )
        error, gradient = all_mean(sums, minibatch.weight.sum(), net.axis_name)
        direction, optimizer = CRITIC_OPTIMIZER.update(gradient, optimizer)
        return (optax.tree.add_scale(params, -rate, direction), optimizer), error

    rows = sampling.minibatch_rows(key, shape, h.critic_epochs, h.critic_minibatches, net.axis_name)
    start = (state.params["critic"], state.optimizer)
    (params, optimizer), errors = jax.lax.scan(step, start, rows)
    return Fit(
        params,
        optimizer,
        {
            "critic_loss": errors.mean(),
            "critic_rate": rate,
            "explained_variance": explained_variance(batch, net.axis_name),
        },
    )


def explained_variance(batch: Batch, axis_name: str | None) -> jax.Array:
    """The share of the targets' variance that the critic foresaw; 0 if they do not vary."""
    rows = jnp.stack([batch.target, batch.target - batch.value], axis=1)
    total, unexplained = moments(rows, batch.weight, axis_name).variance
    return jnp.where(total > 0, 1 - unexplained / total, 0)
