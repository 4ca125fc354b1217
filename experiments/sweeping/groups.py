"""Which trials can share a compiled program."""

import dataclasses
import json

import jax

from ...configs import RunConfig
from ...configs.run_config import to_settings
from ...launch.devices import make_mesh
from ...launch.memory import require_batch_fits
from ..experiment import Experiment


def group_of(config: RunConfig) -> str:
    """The same for configs that differ only in the seed and in traced hyperparameters."""
    blank = dataclasses.replace(config, seed=0, agent=jax.tree.map(lambda _: None, config.agent))
    return json.dumps(to_settings(blank))


class Groups:
    """Builds an agent and an environment once for each group, and checks that a trial fits."""

    def __init__(self) -> None:
        self._built: dict[str, Experiment] = {}

    def experiment(self, config: RunConfig) -> Experiment:
        """Its agent's `init` gives the hyperparameters of the group's first config."""
        if (group := group_of(config)) not in self._built:
            built = Experiment.build(config)
            sizes, lag = (config.env.num_envs, config.agent.rollout_length), config.acting.lag
            require_batch_fits(built.env, *sizes, built.state_shapes(), make_mesh(1), lag)
            self._built[group] = built
        return self._built[group]._replace(config=config)
