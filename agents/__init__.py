"""Agents as pure functions: no I/O, flags or processes."""

from . import trpo
from .agent import Agent, AgentState, Algorithm
from .parts import NetworkConfig, conjugate_gradient, fisher_vector_product

ALGORITHMS: dict[str, Algorithm] = {
    "trpo": Algorithm("Trust region policy optimisation", trpo.Hyperparameters, trpo.make),
}

__all__ = [
    "ALGORITHMS",
    "Agent",
    "AgentState",
    "Algorithm",
    "NetworkConfig",
    "conjugate_gradient",
    "fisher_vector_product",
    "trpo",
]
