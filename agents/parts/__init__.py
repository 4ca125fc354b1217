"""The pieces that agents are built from."""

from .collectives import all_mean, varying
from .conjugate_gradient import Solution, conjugate_gradient
from .distributions import Categorical, Gaussian, MultiCategorical
from .fisher import fisher_vector_product
from .networks.actor_critic import ActorCritic
from .networks.torsos import NetworkConfig
from .returns import generalized_advantages, vtrace

__all__ = [
    "ActorCritic",
    "Categorical",
    "Gaussian",
    "MultiCategorical",
    "NetworkConfig",
    "Solution",
    "all_mean",
    "conjugate_gradient",
    "fisher_vector_product",
    "generalized_advantages",
    "varying",
    "vtrace",
]
