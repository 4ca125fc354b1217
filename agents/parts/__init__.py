"""The pieces that agents are built from."""

from .collectives import after, all_mean, varying
from .conjugate_gradient import Solution, conjugate_gradient
from .distributions import Categorical, Gaussian, MultiCategorical
from .fisher import fisher_vector_product
from .kronecker import kronecker_factors, kronecker_preconditioner
from .networks.actor_critic import ActorCritic
from .networks.torsos import NetworkConfig
from .returns import generalized_advantages, vtrace
from .sampling import env_keys

__all__ = [
    "ActorCritic",
    "Categorical",
    "Gaussian",
    "MultiCategorical",
    "NetworkConfig",
    "Solution",
    "after",
    "all_mean",
    "conjugate_gradient",
    "env_keys",
    "fisher_vector_product",
    "generalized_advantages",
    "kronecker_factors",
    "kronecker_preconditioner",
    "varying",
    "vtrace",
]
