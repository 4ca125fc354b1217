"""Which trials can share a compiled program."""

import dataclasses
import json
from typing import Any

import jax

from ...configs import NO_PARENT, RunConfig, to_settings
from ...launch import make_mesh
from ..experiment import Experiment
from ..training.parent import Parent


def group_of(config: RunConfig) -> str:
    """The same for configs that differ only in the seed, the parent and traced hyperparameters."""
    blank = dataclasses.replace(config, seed=0, agent=jax.tree.map(lambda _: None, config.agent))
    return json.dumps(to_settings(blank) | {"start_from": None, "start_policy": None})


class Groups:
    """Builds an agent and an environment once for each group, and checks that it fits here."""

    def __init__(self, runs_here: bool = True) -> None:
        self._runs_here = runs_here
        self._built: dict[str, Experiment] = {}
        self._parents: dict[tuple[Any, ...], Parent] = {}

    def experiment(self, config: RunConfig) -> Experiment:
        """Its agent's `init` gives the hyperparameters of the group's first config."""
        if (group := group_of(config)) not in self._built:
            built = Experiment.build(config)
            if self._runs_here:
                built.require_room(make_mesh(1))
            self._built[group] = built
        return self._built[group]._replace(config=config)

    def saved_replay_bytes(self, configs: list[RunConfig], trials: int) -> int:
        """About what the replay buffers of so many trials like these take on disk.

        The experiment of each config must have been built.
        """
        if all(built.agent.replay is None for built in self._built.values()):
            return 0
        example = {group_of(config): config for config in configs}
        sizes = [self.experiment(config).saved_replay_bytes() for config in example.values()]
        return trials * sum(sizes) // len(sizes)

    def parent(self, config: RunConfig) -> Parent | None:
        """Read once for all the trials that start from it."""
        if config.start_from == NO_PARENT:
            return None
        if (key := (group_of(config), config.start_from, config.start_policy)) not in self._parents:
            self._parents[key] = Parent(self.experiment(config))
        return self._parents[key]
