"""Building the agent and the environment that a config names."""

from typing import NamedTuple

import jax

from ..agents import ALGORITHMS, Agent, AgentState
from ..configs import RunConfig
from ..envs import make_env
from ..envs.interface import Env
from ..launch.compilation import light_jit, use_compilation_cache
from ..launch.seeds import Stream, key_for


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
        return Experiment(config, agent, env)

    def state_shapes(self) -> AgentState:
        return jax.eval_shape(self.agent.init, key_for(0, Stream.PARAMETERS))

    def initial_state(self) -> AgentState:
        return light_jit(self.agent.init)(key_for(self.config.seed, Stream.PARAMETERS))
