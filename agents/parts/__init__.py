"""The pieces that agents are built from."""

from .conjugate_gradient import Solution, conjugate_gradient
from .distributions import Categorical, Gaussian
from .fisher import fisher_vector_product
from .networks import NetworkConfig
from .returns import generalized_advantages, vtrace

__all__ = [
    "Categorical",
    "Gaussian",
    "NetworkConfig",
    "Solution",
    "conjugate_gradient",
    "fisher_vector_product",
    "generalized_advantages",
    "vtrace",
]
