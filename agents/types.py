"""Names for the kinds of pytree that agents pass around. Their leaves are arrays."""

from typing import Any, TypeAlias

import jax
import numpy as np

Params: TypeAlias = Any
"""A network's weights, or anything of their shapes, such as a gradient or a step."""
OptState: TypeAlias = Any
"""An Optax optimiser's."""
Observation: TypeAlias = Any
"""In the form of the observation space: an array, or a dict or a tuple of them."""
Carry: TypeAlias = Any
"""What a policy remembers of an episode. It is empty if the policy needs nothing."""
Settings: TypeAlias = Any
"""An instance of an agent's `Hyperparameters`."""
Scalar: TypeAlias = Any
"""A number, as a 0-dimensional array or as Python's."""
PRNGKey: TypeAlias = jax.Array | np.ndarray
"""A typed or a raw key of JAX's, or a batch of them."""
PyTree: TypeAlias = Any
"""Whatever its caller gives."""
Diagnostics: TypeAlias = dict[str, jax.Array]
"""Numbers to log, by name."""
