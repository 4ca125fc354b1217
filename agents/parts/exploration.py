"""Epsilon-greedy actions, with the mixture of epsilons of Mnih et al. 2016 (section 8)."""

import jax
import jax.numpy as jnp
import numpy as np

from ..agent import AgentState
from ..types import PRNGKey
from .distributions import MASKED, Categorical, is_allowed

NOT_DRAWN = np.float32(0)
"""The carry at the start of an episode. Later it is that episode's factor on the final epsilon."""
_FACTORS, _CHANCES = (1.0, 0.1, 5.0), (0.4, 0.3, 0.3)


def epsilon_greedy(
    state: AgentState, q: jax.Array, factor: jax.Array, keys: PRNGKey, greedy: bool
) -> tuple[jax.Array, Categorical, jax.Array]:
    """Choose the best action or, with an annealed chance, any that is allowed.

    Args:
        state: With settings that derive from `ActionValueSettings`.
        q: [env, action] values.
        factor: [env]: each episode's factor on `explore_final`, or 0 to have one drawn.
        keys: [env]
        greedy: Whether never to explore.

    Returns:
        The actions, their distribution, and the factors to carry to the next step.
    """
    h, best = state.hyperparameters, q.argmax(-1)
    if greedy:
        return best, _mixture(q, jnp.zeros(len(q), q.dtype)), factor
    for_factor, for_chance, for_action = jax.vmap(lambda key: jax.random.uniform(key, (3,)))(keys).T
    drawn = jnp.ones_like(factor)
    if h.explore_mix:
        index = (for_factor[:, None] >= np.cumsum(_CHANCES)[None, :-1]).sum(-1)
        drawn = jnp.asarray(_FACTORS, factor.dtype)[index]
    factor = jnp.where(factor == NOT_DRAWN, drawn, factor)
    annealed = jnp.where(state.progress < h.explore_share, state.progress / h.explore_share, 1)
    epsilon = 1 - annealed + annealed * jnp.minimum(factor * h.explore_final, 1)
    so_far = is_allowed(q).cumsum(-1)
    any_allowed = (so_far > for_action[:, None] * so_far[:, -1:]).argmax(-1)
    return jnp.where(for_chance < epsilon, any_allowed, best), _mixture(q, epsilon), factor


def epsilon_of(behaviour: Categorical) -> jax.Array:
    """The epsilon of a distribution that `epsilon_greedy` gave; 1 if it had no choice."""
    allowed = is_allowed(behaviour.logits)
    return jnp.exp(behaviour.logits.min(-1, where=allowed, initial=0)) * allowed.sum(-1)


def _mixture(q: jax.Array, epsilon: jax.Array) -> Categorical:
    allowed, epsilon = is_allowed(q), epsilon[:, None]
    best = jax.nn.one_hot(q.argmax(-1), q.shape[-1], dtype=q.dtype)
    chances = epsilon / allowed.sum(-1, keepdims=True) + (1 - epsilon) * best
    return Categorical(jnp.where(allowed, jnp.log(jnp.maximum(chances, 1e-30)), MASKED))
