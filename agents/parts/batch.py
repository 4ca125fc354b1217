"""A trajectory as independent rows, with the advantages and targets that are learnt from."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from ...envs import Trajectory
from ..agent import AgentState
from ..types import Observation, Params, PyTree
from ..variant import Steps
from .distributions import Distribution
from .networks import recurrence
from .networks.actor_critic import Model, discount, reward_scale
from .networks.recurrence import Windows
from .normalize import moments
from .returns import explained_variance, generalized_advantages
from .sampling import flatten


class Batch(NamedTuple):
    """A trajectory's transitions, with leaves flattened to [time * env, ...].

    For a recurrent network a row is a window of time, and leaves are [window * env, step, ...].
    """

    observation: Observation
    action: jax.Array
    behaviour: Distribution
    advantage: jax.Array
    """Normalised over the valid rows of every shard."""
    value: jax.Array
    target: jax.Array
    """The lambda-return, which like `value` is in units of scaled reward."""
    weight: jax.Array
    """1 for real transitions, else 0."""
    steps: Any = ()
    """The `Steps`, if a variant's loss needs them."""

    def log_ratio(self, policy: Distribution, other: Distribution) -> jax.Array:
        """How much likelier `policy` makes each row's action; 0 where the row is not real."""
        difference = policy.log_prob(self.action) - other.log_prob(self.action)
        return jnp.where(self.weight > 0, difference, 0)

    def shape(self, num_envs: int) -> tuple[int, int]:
        """The rows as a grid, for `sampling`."""
        return len(self.weight) // num_envs, num_envs

    def uncut(self, num_envs: int) -> "Batch":
        """With each environment's windows joined, so that memory runs through the whole rollout."""
        if not isinstance(windows := self.observation, Windows):
            return self
        whole = recurrence.join(self._replace(observation=windows._replace(carry=())), num_envs)
        first = jax.tree.map(lambda leaf: leaf[:num_envs], windows.carry)
        return whole._replace(observation=whole.observation._replace(carry=first))


def estimate_advantages(
    net: Model,
    state: AgentState,
    trajectory: Trajectory,
    windows: int = 1,
    trace_lambda: jax.typing.ArrayLike | None = None,
) -> tuple[Batch, Distribution, jax.Array]:
    """Make a trajectory into rows, each with its advantage and the target for its value.

    Args:
        net: From `ActorCritic.bind`.
        state: With `gamma` among its settings.
        trajectory: This shard's environments.
        windows: For a recurrent network, each environment's column is cut into this many rows.
        trace_lambda: By default the setting `gae_lambda`.

    Returns:
        The batch, the state's policy at each of its rows, and the critic's explained variance.
    """
    h, (length, num_envs) = state.hyperparameters, trajectory.valid.shape
    chex.assert_tree_shape_prefix(trajectory.observation, (length + 1, num_envs))

    def as_rows(tree: PyTree) -> PyTree:
        tree = jax.tree.map(lambda leaf: leaf[:length], tree)
        return recurrence.cut(tree, windows) if net.recurrent else flatten(tree)

    if net.recurrent:
        inputs = Windows.whole(trajectory)
        policy, value, carry = _evaluate_columns(net, state.params, inputs, length // windows)
        observation = Windows(as_rows(trajectory.observation), as_rows(inputs.continues.T), carry)
    else:
        policy, value = _evaluate_rows(net, state.params, trajectory)
        observation = as_rows(trajectory.observation)
    scaled = trajectory._replace(reward=trajectory.reward / reward_scale(state))
    decay: Any = h.gae_lambda if trace_lambda is None else trace_lambda
    advantage = generalized_advantages(scaled, value, discount(state), decay)
    target, weight = value[:-1] + advantage, trajectory.valid.astype(value.dtype)
    errors, targets = moments(flatten((advantage, target)), weight.ravel(), net.axis_name)
    normalized = (advantage - errors.mean) * jax.lax.rsqrt(errors.variance + 1e-12)
    if change := net.variant.advantages:
        normalized = change(state, scaled, normalized)
    steps = Steps.of(trajectory) if net.variant.loss else ()
    rest = as_rows(
        (trajectory.action, trajectory.behaviour, normalized, value, target, weight, steps)
    )
    explained = explained_variance(targets.variance, errors.variance)
    return Batch(observation, *rest), as_rows(policy), explained


def _evaluate_rows(net: Model, params: Params, trajectory: Trajectory) -> Any:
    """The policy and the value, as [time + 1, env, ...]."""
    length, num_envs = trajectory.valid.shape
    _, outputs = net.over_chunks(
        lambda rows, _: (None, net.heads(params, rows)),
        flatten(trajectory.observation),
        jnp.ones((length + 1) * num_envs),
    )
    return jax.tree.map(lambda leaf: leaf.reshape(-1, num_envs, *leaf.shape[1:]), outputs)


def _evaluate_columns(net: Model, params: Params, columns: Windows, steps: int) -> Any:
    """The same from a recurrent network, and its carry before each window of so many `steps`."""

    def chunk(rows: Windows, _: jax.Array) -> tuple[None, Any]:
        policy, value, after, _ = net.forward(params, rows)
        carry = jax.tree.map(
            lambda first, later: jnp.concatenate([first[:, None], later[:, :-2]], 1)[:, ::steps],
            {network: rows.carry[network] for network in after},  # An agent may carry more.
            after,
        )
        return None, (policy, value, carry)

    _, outputs = net.over_chunks(chunk, columns, jnp.ones(columns.continues.shape))
    policy, value, carry = recurrence.swap_axes(outputs)
    return policy, value, flatten(carry)
