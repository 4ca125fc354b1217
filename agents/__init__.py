"""Agents as pure functions: no I/O, flags or processes."""

import functools

from . import a2c, a3c, dqn, impala, ppo, q_learning, trpo
from .agent import Agent, AgentState, Algorithm, hyperparameters
from .parts import NetworkConfig, conjugate_gradient, fisher_vector_product

_LAGGING = ("sync", "pipelined")


def _q_learner(summary: str, targets: q_learning.Targets) -> Algorithm:
    make = functools.partial(q_learning.make, targets)
    return Algorithm(summary, q_learning.Hyperparameters, make, ("hogwild", "sync"))


ALGORITHMS: dict[str, Algorithm] = {
    "trpo": Algorithm(
        "Trust region policy optimisation", trpo.Hyperparameters, trpo.make, _LAGGING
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
    "dqn": Algorithm("Q-learning with experience replay", dqn.Hyperparameters, dqn.make),
}

__all__ = [
    "ALGORITHMS",
    "Agent",
    "AgentState",
    "Algorithm",
    "NetworkConfig",
    "a2c",
    "a3c",
    "conjugate_gradient",
    "dqn",
    "fisher_vector_product",
    "hyperparameters",
    "impala",
    "ppo",
    "q_learning",
    "trpo",
]
