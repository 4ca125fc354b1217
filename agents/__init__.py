"""Agents as pure functions: no I/O, flags or processes."""

import functools

from . import a2c, a3c, dqn, impala, ppo, pqn, q_learning, sac, trpo
from .agent import (
    PRIORITY,
    Agent,
    AgentState,
    Algorithm,
    OptimizerRule,
    Phases,
    Replay,
    Replayed,
    Roles,
    hyperparameters,
)
from .other_names import OTHER_NAMES
from .parts import (
    NetworkConfig,
    conjugate_gradient,
    fisher_vector_product,
    kronecker_factors,
    kronecker_preconditioner,
)
from .parts.gradients.noise import NOISE_SCALE
from .parts.networks.torsos import describe_network
from .parts.platforms import portable_forms
from .parts.width import Width
from .types import Diagnostics
from .variant import Steps, Variant

_LAGGING = ("sync", "pipelined")


def _q_learner(summary: str, targets: q_learning.Targets) -> Algorithm:
    make = functools.partial(q_learning.make, targets)
    return Algorithm(summary, q_learning.Hyperparameters, make, ("hogwild", "sync"))


ALGORITHMS: dict[str, Algorithm] = {
    "trpo": Algorithm(
        "Trust region policy optimisation",
        trpo.Hyperparameters,
        trpo.make,
        _LAGGING,
        cheaper=trpo.CHEAPER,
    ),
    "ppo": Algorithm(
        "Proximal policy optimisation", ppo.Hyperparameters, ppo.make, (*_LAGGING, "hogwild")
    ),
    "a2c": Algorithm("Advantage actor-critic", a2c.Hyperparameters, a2c.make),
    "impala": Algorithm("Actor-critic with V-trace", impala.Hyperparameters, impala.make, _LAGGING),
    "a3c": Algorithm("Asynchronous actor-critic", a3c.Hyperparameters, a3c.make, ("hogwild",)),
    "one_step_q": _q_learner("One-step Q-learning", q_learning.one_step_targets),
    "sarsa": _q_learner("One-step Sarsa", q_learning.sarsa_targets),
    "n_step_q": _q_learner("n-step Q-learning", q_learning.n_step_targets),
    "dqn": Algorithm("Q-learning with experience replay", dqn.Hyperparameters, dqn.make, _LAGGING),
    "pqn": Algorithm("Q(lambda) on parallel environments", pqn.Hyperparameters, pqn.make),
    "sac": Algorithm("Soft actor-critic", sac.Hyperparameters, sac.make, _LAGGING),
}

RUNNING_RATIOS = (NOISE_SCALE,)
"""Figures that a run logs if its agent's diagnostics have their parts."""

__all__ = [
    "ALGORITHMS",
    "NOISE_SCALE",
    "OTHER_NAMES",
    "PRIORITY",
    "RUNNING_RATIOS",
    "Agent",
    "AgentState",
    "Algorithm",
    "Diagnostics",
    "NetworkConfig",
    "OptimizerRule",
    "Phases",
    "Replay",
    "Replayed",
    "Roles",
    "Steps",
    "Variant",
    "Width",
    "a2c",
    "a3c",
    "conjugate_gradient",
    "describe_network",
    "dqn",
    "fisher_vector_product",
    "hyperparameters",
    "impala",
    "kronecker_factors",
    "kronecker_preconditioner",
    "portable_forms",
    "ppo",
    "pqn",
    "q_learning",
    "sac",
    "trpo",
]
