"""What the agents that learn action values share: their settings, their policy and their loss."""

from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp

from ...envs import Actions, Condition, Discrete, InputError, Setting
from ..agent import Act, AgentState, hyperparameters
from ..types import Carry, Observation, PRNGKey
from . import exploration, settings
from .distributions import Categorical
from .gradients import descent
from .networks.actor_critic import ActorCritic

_FACTOR = "exploration"  # The part of a recurrent learner's carry that is not the network's.
_NOT_EXPLORATION = Condition(
    "optimizer",
    lambda h: h.epsilon < 0.01,
    "is the optimiser's. For the chance of a random action, use agent.explore_final. If the "
    "optimiser's is meant, give agent.optimizer too.",
)


@hyperparameters
class ActionValueSettings(descent.DescentSettings):
    """Those of `DescentSettings`, and those that `epsilon_greedy` reads."""

    explore_final: Annotated[
        float,
        Setting(
            "The final chance of a random action, to which it is annealed from 1.", 0, at_most=1
        ),
    ] = 0.1
    explore_mix: settings.ExploreMix = True
    explore_share: Annotated[
        float, Setting("The fraction of the run over which exploration is annealed.", 0, at_most=1)
    ] = 0.1
    epsilon: Annotated[
        float,
        Setting(
            "The optimiser's epsilon. The chance of a random action is explore_final.",
            above=0,
            condition=_NOT_EXPLORATION,
        ),
    ] = 1e-5
    max_gradient_norm: settings.MaxGradientNorm = 10.0


def require_discrete(actions: Actions) -> None:
    if not isinstance(actions, Discrete):
        raise InputError(
            "a Q-learner needs Discrete actions, and this environment's are "
            f"{type(actions).__name__}. Use --agent=a3c, ppo or sac."
        )


def epsilon_greedy_policy(
    model: ActorCritic, values: Callable[..., jax.Array] = lambda head, _: head.logits
) -> tuple[Act, Carry]:
    """An agent's `act` and `initial_carry`, for settings that derive from `ActionValueSettings`.

    Args:
        model: With a shared torso. It may be recurrent, and actions may be masked.
        values: (the policy's head, the critic's) -> [..., action] values. By default they are the
            first one's logits.
    """

    def with_memory(memory: Carry, factor: jax.typing.ArrayLike) -> Carry:
        return memory | {_FACTOR: factor} if model.recurrent else factor

    def act(
        state: AgentState,
        carry: Carry,
        observation: Observation,
        keys: PRNGKey,
        greedy: bool = False,
    ) -> tuple[jax.Array, Categorical, Carry]:
        head, value, memory = model.bind(state).step(state.params, carry, observation)
        factor = carry[_FACTOR] if model.recurrent else carry
        action, behaviour, factor = exploration.epsilon_greedy(
            state, values(head, value), factor, keys, greedy
        )
        return action, behaviour, with_memory(memory, factor)

    return act, with_memory(model.initial_carry, exploration.NOT_DRAWN)


def value_of(q: jax.Array, action: jax.Array) -> jax.Array:
    """From [..., action] values to those of the [...] actions."""
    return q.sum(-1, where=jax.nn.one_hot(action, q.shape[-1], dtype=bool))


def huber_loss(error: jax.Array, threshold: jax.typing.ArrayLike) -> jax.Array:
    """Half the squared error, which grows linearly beyond the threshold unless that is 0."""
    limit = jnp.where(jnp.greater(threshold, 0), threshold, jnp.inf)
    slope = jax.lax.stop_gradient(jnp.clip(error, -limit, limit))
    return slope * (error - slope / 2)
