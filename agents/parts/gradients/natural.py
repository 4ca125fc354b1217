"""Natural gradients of the policy and, if it is solved for too, of the critic.

Parameters, gradients and steps here are dicts, with "policy" and perhaps "critic" as their keys.
The critic counts as a Gaussian of unit variance about its value. Its Fisher matrix is then the
Gauss-Newton matrix of its squared error (Wu et al. 2017, arXiv:1708.05144).
"""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from ...agent import AgentState
from ...types import Observation, Params, PyTree
from ..batch import Batch
from ..conjugate_gradient import Solution, conjugate_gradients
from ..distributions import Gaussian
from ..fisher import fisher_vector_product
from ..kronecker import factor_sums, kronecker_preconditioner
from ..networks.actor_critic import Model


def natural_gradients(
    net: Model,
    state: AgentState,
    gradients: dict[str, Params],
    subsample: Batch,
    dampings: Mapping[str, ArrayLike],
) -> dict[str, Solution]:
    """Solve (F + damping I) x = g for each network, with one all-reduce in a step of CG."""
    h, params = state.hyperparameters, {name: state.params[name] for name in gradients}
    fisher = fisher_vector_product(
        functools.partial(_predictions, net),
        params,
        subsample.observation,
        subsample.weight,
        chunk_size=net.chunk_size,
        axis_name=net.axis_name,
    )

    def product(vectors: dict[str, Params]) -> dict[str, Params]:
        undamped = fisher(vectors)
        return {n: optax.tree.add_scale(undamped[n], dampings[n], vectors[n]) for n in vectors}

    inverses = {
        name: kronecker_preconditioner(factors, dampings[name])
        for name, factors in dict(state.curvature).items()
    }

    def precondition(vectors: dict[str, Params]) -> dict[str, Params]:
        return {name: inverses[name](vector) for name, vector in vectors.items()}

    return conjugate_gradients(
        product,
        gradients,
        max_steps=h.cg_steps,
        tolerance=h.cg_tolerance,
        preconditioner=precondition if inverses else None,
    )


def curvature_sums(net: Model, state: AgentState, subsample: Batch) -> Any:
    """This shard's sums for the Kronecker factors, and its count of rows.

    The count is 0 in an update that is to keep the factors as they are.
    """
    if not state.curvature:
        return ()

    def measure() -> Any:
        rows = subsample.observation, subsample.action
        return _factor_sums(net, state.params, list(state.curvature), rows, subsample.weight)

    if (every := state.hyperparameters.factors_every) == 1:
        return measure(), subsample.weight.sum()
    due, shapes = state.version % every == 0, jax.eval_shape(measure)
    zeros = jax.tree.map(lambda like: jnp.zeros_like(subsample.weight, shape=like.shape), shapes)
    return jax.lax.cond(due, measure, lambda: zeros), due * subsample.weight.sum()


def with_curvature(state: AgentState, sums: PyTree) -> AgentState:
    """Move the stored factors towards newly measured ones.

    `sums` is `curvature_sums`, added over the shards. Only the ratio of its two parts is used, so
    both may have been divided by the same number.
    """
    if not state.curvature:
        return state
    totals, count = sums
    share = jnp.where(state.version == 0, 1, 1 - state.hyperparameters.factor_decay)

    def average(old: jax.Array, total: jax.Array) -> jax.Array:
        return jnp.where(count > 0, old + share * (total / count - old), old)

    return state._replace(curvature=jax.tree.map(average, state.curvature, totals))


def first_curvature(
    net: Model, state: AgentState, names: list[str], observation: Observation
) -> Any:
    """Factors of zero for the named networks. `observation` is any input that they take."""

    def sums() -> Any:
        action = net.policy(state.params["policy"], observation).mode()
        weight = jnp.ones((1, 1) if net.recurrent else 1, state.statistics["return"].mean.dtype)
        return _factor_sums(net, state.params, names, (observation, action), weight)

    return optax.tree.zeros_like(jax.eval_shape(sums))


def _factor_sums(
    net: Model, params: Params, names: list[str], rows: PyTree, weight: jax.Array
) -> Any:
    """`rows` are (observation, action). The batch's own actions serve as the policy's samples."""

    def log_prob(params: Params, rows: PyTree) -> jax.Array:
        return net.policy(params, rows[0]).log_prob(rows[1])

    def value(params: Params, rows: PyTree) -> jax.Array:
        # The gradient of a unit Gaussian's log-probability is the value's gradient times a noise
        # of mean square 1, so the value itself gives the same factors without the noise.
        return net.value(params, rows[0])

    functions, placement = {"policy": log_prob, "critic": value}, (net.chunk_size, net.axis_name)
    return {
        name: factor_sums(functions[name], params[name], rows, weight, *placement) for name in names
    }


def _predictions(net: Model, params: dict[str, Params], observation: Observation) -> Any:
    """The networks' distributions. They share no parameters, so their Fisher matrices are apart."""
    predictions: dict[str, Any] = {"policy": net.policy(params["policy"], observation)}
    if "critic" in params:
        value = net.value(params["critic"], observation)[..., None]
        predictions["critic"] = Gaussian(value, jnp.zeros_like(value))
    return predictions
