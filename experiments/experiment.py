"""Building the agent and the environment that a config names."""

from typing import NamedTuple

import jax
from jax.sharding import Mesh

from ..agents import ALGORITHMS, Agent, AgentState
from ..configs import RunConfig
from ..configs.run_config import to_settings
from ..envs import InputError, make_env
from ..envs.interface import Env
from ..launch.cluster.group import Group
from ..launch.compilation import light_jit, use_compilation_cache
from ..launch.hogwild.schedule import Hogwild, Recipe
from ..launch.rollout import Stop
from ..launch.schedule import Schedule
from ..launch.seeds import Stream, key_for
from ..launch.selection import make_schedule


class Experiment(NamedTuple):
    config: RunConfig
    agent: Agent
    env: Env

    @staticmethod
    def build(config: RunConfig) -> "Experiment":
        use_compilation_cache()
        env = make_env(config.env)
        make = ALGORITHMS[config.agent_name].make
        agent = make(env.observation_space, env.action_space, config.agent, config.network)
        if agent.replay is not None and config.processes > 1:
            raise InputError(
                f"{config.agent_name} keeps its replay buffer in one process. "
                "Leave out --processes; --devices spreads its update."
            )
        return Experiment(config, agent, env)

    def schedule(
        self, mesh: Mesh, group: Group, steps_done: int, stop: Stop, trace: str | None = None
    ) -> Schedule:
        """`trace` is a folder for the traces that only workers can make."""
        config, agent, env = self
        if config.schedule == "hogwild":
            recipe = Recipe(f"{__package__}.worker", to_settings(config), trace)
            steps = range(steps_done, config.steps)
            return Hogwild(recipe, config.hogwild, config.workers, steps, stop)
        return make_schedule(
            agent, env, mesh, config.agent.rollout_length, config.acting, group.arrive
        )

    def state_shapes(self) -> AgentState:
        return jax.eval_shape(self.agent.init, key_for(0, Stream.PARAMETERS))

    def initial_state(self) -> AgentState:
        return light_jit(self.agent.init)(key_for(self.config.seed, Stream.PARAMETERS))
