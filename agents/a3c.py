"""Asynchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783).

The loss is A2C's or, with `vtrace`, IMPALA's. The asynchrony is the `hogwild` schedule's.
"""

from typing import Annotated

from ..envs import Actions, Observations, Setting
from . import impala
from .agent import Agent, hyperparameters
from .parts import settings
from .parts.networks.torsos import Network
from .variant import Variant


@hyperparameters
class Hyperparameters(impala.Hyperparameters):
    """A3C's settings: IMPALA's, with short rollouts, the paper's RMSProp and no correction."""

    rollout_length: settings.RolloutLength = 5
    vtrace: Annotated[
        bool,
        Setting(
            "Correct for stale rollouts with V-trace, and take gradients at the newest weights."
        ),
    ] = False
    learning_rate: settings.LearningRate = 7e-4
    epsilon_in_root: settings.EpsilonInRoot = True


def make(
    observation_space: Observations,
    action_space: Actions,
    hyperparameters: Hyperparameters | None = None,
    network: Network | None = None,
    variant: Variant = Variant(),
) -> Agent:
    """Build an A3C agent.

    Args:
        observation_space: The environment's.
        action_space: The environment's.
        hyperparameters: By default those of `Hyperparameters()`.
        network: A `NetworkConfig`, or a Flax module that gives features. The paper's is
            `NetworkConfig("a3c_cnn", (256,), "relu")`.
        variant: What to do differently.
    """
    h = hyperparameters or Hyperparameters()
    return impala.make(observation_space, action_space, h, network, variant)
