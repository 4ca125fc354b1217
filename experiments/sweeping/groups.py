"""Which trials can share a compiled program."""

import dataclasses
import json
from typing import Any

import jax

from ...configs import NO_PARENT, RunConfig, settled, to_settings
from ...envs import Env, EnvConfig, make_env
from ...launch import make_mesh
from ..experiment import Experiment
from ..runs.provenance import code_of
from ..training.parent import Parent
from .closures import Closures

_OF_ONE_TRIAL = ("start_from", "start_policy", "start_sha256", "env.origins")


def _static_settings(config: RunConfig) -> str:
    """The same for configs that differ only in the seed, the parent and traced hyperparameters."""
    blank = dataclasses.replace(config, seed=0, agent=jax.tree.map(lambda _: None, config.agent))
    return json.dumps(to_settings(blank) | dict.fromkeys(_OF_ONE_TRIAL))


class Groups:
    """Builds an agent and an environment once for each group, and checks that it fits here."""

    def __init__(self, runs_here: bool = True) -> None:
        self._runs_here = runs_here
        self._built: dict[str, Experiment] = {}
        self._parents: dict[tuple[Any, ...], Parent] = {}
        self._closures: dict[str, Closures] = {}
        self._code: dict[str, dict[str, Any]] = {}
        self._envs: dict[str, Env] = {}

    def env(self, config: EnvConfig) -> Env:
        """Built once for all the trials whose presets depend on its spaces."""
        if repr(config) not in self._envs:
            self._envs[repr(config)] = make_env(config)
        return self._envs[repr(config)]

    def group_of(self, config: RunConfig) -> str:
        """The same for configs that one agent, and so one program, can train."""
        if (static := _static_settings(config)) not in self._closures:
            self._built[static] = self._build(config)
            self._closures[static] = Closures(self._built[static])
        apart = self._closures[static].needs_own_agent(config)
        return static + (repr(jax.tree.leaves(config.agent)) if apart else "")

    def experiment(self, config: RunConfig) -> Experiment:
        """Its agent's `init` gives the hyperparameters of the group's first config."""
        if (group := self.group_of(config)) not in self._built:
            self._built[group] = self._build(config)
        built = self._built[group]
        return built._replace(config=settled(config, built.env))

    def code(self, config: RunConfig) -> dict[str, Any]:
        """What a trial records of the user's code."""
        if (static := _static_settings(config)) not in self._code:
            self._code[static] = code_of(config)
        return self._code[static]

    def _build(self, config: RunConfig) -> Experiment:
        built = Experiment.build(config)
        if self._runs_here:
            built.require_room(make_mesh(1))
        return built

    def saved_replay_bytes(self, configs: list[RunConfig], trials: int) -> int:
        """About what the replay buffers of so many trials like these take on disk.

        The experiment of each config must have been built.
        """
        if all(built.agent.replay is None for built in self._built.values()):
            return 0
        example = {self.group_of(config): config for config in configs}
        sizes = [self.experiment(config).saved_replay_bytes() for config in example.values()]
        return trials * sum(sizes) // len(sizes)

    def parent(self, config: RunConfig) -> Parent | None:
        """Read once for all the trials that start from it."""
        if config.start_from == NO_PARENT:
            return None
        key = self.group_of(config), config.start_from, config.start_policy, config.start_sha256
        if key not in self._parents:
            self._parents[key] = Parent(self.experiment(config))
        return self._parents[key]
