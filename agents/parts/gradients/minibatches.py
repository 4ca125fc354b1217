"""Gradients of a loss that is a mean over the rows of a `Batch`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ...agent import AgentState
from ...types import Diagnostics, Params, PyTree
from ..batch import Batch
from ..collectives import after
from ..networks.actor_critic import Model
from .mean import mean_gradient
from .noise import NOISE, SIGNAL


def batch_gradient(
    losses: Callable[..., tuple[jax.Array, Diagnostics]],
    net: Model,
    state: AgentState,
    batch: Batch,
    *others: PyTree,
    num_envs: int | None = None,
) -> tuple[Params, Diagnostics]:
    """The gradient of the mean loss over every shard's valid rows, with one all-reduce.

    Args:
        losses: From `(state, policy, value, batch, *others)` to each row's loss and diagnostics.
            A variant's loss is added to it.
        net: From `ActorCritic.bind`.
        state: Whose parameters the gradient is in.
        batch: This shard's rows.
        others: Further [row, ...] pytrees that `losses` takes.
        num_envs: This shard's, to have the gradient's noise measured on a whole batch.

    Returns:
        The gradient, and the means of the diagnostics.
    """

    def total(params: Params, data: PyTree, weight: jax.Array) -> tuple[jax.Array, PyTree]:
        rows, now = data[0], state._replace(params=params)
        policy, value, _, features = net.forward(params, rows.observation)
        each = net.variant.with_loss(now, features, rows.steps, losses(now, policy, value, *data))
        loss, sums = jax.tree.map(lambda rows: jnp.vdot(weight, rows), each)
        return loss, (sums, None)

    data, weight = (batch, *others), batch.weight
    return mean_gradient(
        total, state.params, data, weight, weight, num_envs, net.chunk_size, net.axis_name
    )[:2]


def measured_noise(
    losses: Callable[..., tuple[jax.Array, Diagnostics]],
    net: Model,
    state: AgentState,
    batch: Batch,
    *others: PyTree,
    num_envs: int,
) -> tuple[Batch, Diagnostics]:
    """The batch to go on with and, under `measure_noise`, the signal and noise of its gradient."""
    if not state.hyperparameters.measure_noise:
        return batch, {}
    _, means = batch_gradient(losses, net, state, batch, *others, num_envs=num_envs)
    weight = after(means[NOISE], batch.weight, net.axis_name)
    return batch._replace(weight=weight), {name: means[name] for name in (SIGNAL, NOISE)}
