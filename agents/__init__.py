"""Agents as pure functions: no I/O, flags or processes."""

from . import a2c, impala, ppo, trpo
from .agent import Agent, AgentState, Algorithm
from .parts import NetworkConfig, conjugate_gradient, fisher_vector_product

ALGORITHMS: dict[str, Algorithm] = {
    "trpo": Algorithm("Trust region policy optimisation", trpo.Hyperparameters, trpo.make),
    "ppo": Algorithm("Proximal policy optimisation", ppo.Hyperparameters, ppo.make),
    "a2c": Algorithm("Advantage actor-critic", a2c.Hyperparameters, a2c.make, corrects_lag=False),
    "impala": Algorithm("Actor-critic with V-trace", impala.Hyperparameters, impala.make),
}

__all__ = [
    "ALGORITHMS",
    "Agent",
    "AgentState",
    "Algorithm",
    "NetworkConfig",
    "a2c",
    "conjugate_gradient",
    "fisher_vector_product",
    "impala",
    "ppo",
    "trpo",
]
